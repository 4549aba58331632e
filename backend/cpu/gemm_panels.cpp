// The general product. A block of b is packed into panels, two vectors wide, that stay in the
// second-level cache. A few rows of a at a time then sweep across them, so c is written in order.

#include <algorithm>

#include <reel/backend/cpu/gemm_kernels.h>
#include <reel/backend/cpu/gemm_tile.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/scratch.h>
#include <reel/base/internal/integers.h>

namespace reel::detail {
namespace {

// Where the panels of b are: packed, or in b itself.
template <class T>
struct Panels {
  const T* data;
  int64_t panel_stride, row_stride;
};

// Adds to c's present values with `accumulate`, and else to the bias.
template <class V, int Rows, class T>
void multiply_tile(const Gemm<T>& p, const T* panel, int64_t panel_row_stride, bool accumulate) {
  ProductTile<V, Rows, 2> tile;
#pragma GCC unroll 4
  for (int64_t step = 0; step < p.k; ++step)
    tile.add([&](int i) { return *p.a.at(i, step); }, panel + step * panel_row_stride);
  tile.write([&](int i) { return p.c + i * p.c_stride; }, Rows, p.n, accumulate, p.bias);
}

template <class V, int Rows, class T>
void multiply_strip(const Gemm<T>& strip, const Panels<T>& panels, bool accumulate) {
  V::run([=]<class>() {
    // The columns of a transposed a are far apart and would evict each other from the cache.
    Gemm<T> p = strip;
    std::array<T, Rows * kGemmDepth> packed;
    if (p.a.column_stride != 1) {
      for (int64_t step = 0; step < p.k; ++step) {
        simd::unroll<Rows>([&](auto i) { packed[step * Rows + i] = *p.a.at(i, step); });
      }
      p.a = {packed.data(), 1, Rows};
    }
    const T* panel = panels.data;
    for (int64_t j = 0; j < p.n; j += kPanelWidth<V>, panel += panels.panel_stride) {
      multiply_tile<V, Rows>(p.columns(j, p.n), panel, panels.row_stride, accumulate);
    }
  });
}

template <class V, class T>
void multiply_block(const Gemm<T>& p, T* packed, bool accumulate) {
  // A single strip reads b once, so packing would only add a pass.
  const bool in_place = p.m <= kPanelRows && p.b.column_stride == 1 && p.n % kPanelWidth<V> == 0;
  const Panels<T> panels = in_place ? Panels<T>{p.b.data, kPanelWidth<V>, p.b.row_stride}
                                    : Panels<T>{packed, kPanelWidth<V> * p.k, kPanelWidth<V>};
  if (!in_place) pack_panels<V>(p.b, p.k, p.n, packed, panels.panel_stride);
  for (int64_t i = 0; i < p.m; i += kPanelRows) {
    simd::with_constant<kPanelRows>(p.m - i, [&]<int Rows>() {
      multiply_strip<V, Rows>(p.rows(i, i + Rows), panels, accumulate);
    });
  }
}

}  // namespace

template <class T>
void gemm_by_panels(const Gemm<T>& product) {
  constexpr int64_t kWidestPanel = 32;
  const int64_t depth = ceil_div(product.k, ceil_div(product.k, kGemmDepth));
  const int64_t blocks = ceil_div(product.n * depth * int64_t{sizeof(T)}, kPanelBlockBytes);
  const int64_t width = round_up(ceil_div(product.n, blocks), kWidestPanel);
  const ScratchArray<T> packed(depth * width);
  simd::vectorize<T>([&]<class V>() {
    static_assert(kWidestPanel % kPanelWidth<V> == 0);
    for (int64_t j = 0; j < product.n; j += width) {
      for (int64_t done = 0; done < product.k; done += depth) {
        Gemm<T> p = product.columns(j, std::min(j + width, product.n));
        p.k = std::min(depth, product.k - done);
        p.a = p.a.from(0, done);
        p.b = p.b.from(done, 0);
        multiply_block<V>(p, packed.data(), done > 0 || p.adds);
      }
    }
  });
}

template void gemm_by_panels(const Gemm<float>&);
template void gemm_by_panels(const Gemm<double>&);

}  // namespace reel::detail
