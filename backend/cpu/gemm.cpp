#include <reel/backend/cpu/gemm.h>

#include <algorithm>

#include <reel/backend/cpu/gemm_kernels.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/threads.h>
#include <reel/base/internal/integers.h>

namespace reel::detail {
namespace {

// A library's own threading changes the bits, so it gets fixed tiles, each on one thread.
template <class T>
void run_library_on_tiles(const Gemm<T>& p) {
  const auto tile_size = [](int64_t size, int64_t largest) {
    return round_up(ceil_div(size, 2 * ceil_div(size, 2 * largest)), 16);
  };
  const int64_t height = p.m <= 1024 ? p.m : tile_size(p.m, 1024);
  const int64_t width = tile_size(p.n, 512);
  const int64_t across = ceil_div(p.n, width);
  parallel_for(ceil_div(p.m, height) * across, 1, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t row = tile / across * height;
      const int64_t column = tile % across * width;
      gemm_by_library(
          p.rows(row, std::min(row + height, p.m)).columns(column, std::min(column + width, p.n)));
    }
  });
}

// In Reel's own kernels an element's sum does not depend on its tile, so any cut will do.
template <class T>
void run_kernel_on_threads(const Gemm<T>& p, void (*kernel)(const Gemm<T>&), bool by_rows) {
  const int64_t length = by_rows ? p.m : p.n;
  const int64_t unit = by_rows ? 6 : 16;
  // Reading a number costs as much as several products, which shows where it is used in fewer.
  const int64_t work_per_unit = unit * ((by_rows ? p.n : p.m) + 3) * (p.k + 3);
  parallel_for(ceil_div(length, unit), ceil_div(kGemmGrain, work_per_unit),
               [&](int64_t begin, int64_t end) {
                 const int64_t last = std::min(end * unit, length);
                 kernel(by_rows ? p.rows(begin * unit, last) : p.columns(begin * unit, last));
               });
}

template <class T>
bool is_large(const Gemm<T>& p) {
  return std::min({p.m, p.n, p.k}) >= 512;
}

// A dot product ends in a sum across lanes, which a long k pays for. Panels have to transpose b
// first, which many rows pay for, and they waste lanes on a narrow result.
template <class T>
bool suits_dots(const Gemm<T>& p) {
  if (p.a.column_stride != 1 || p.b.row_stride != 1) return false;
  return p.k >= 16 && (p.m <= std::min<int64_t>(p.k / 8, 40) || p.n < 12);
}

}  // namespace

template <class T>
void gemm(Gemm<T> p) {
  if (p.m == 0 || p.n == 0) return;
  if (p.k == 0) return p.prepare_sums();
  if (p.n == 1 && p.c_stride == 1 && p.a.row_stride == 1 && p.bias == nullptr) {
    // A column of results is also a row, which fills the vectors.
    p = {1, p.m, p.k, p.b.transposed(), p.a.transposed(), p.c, p.m, nullptr, p.adds};
  }
  if (is_large(p) && library_is_faster() && library_takes(p)) return run_library_on_tiles(p);
  if (p.k == 1 && p.b.column_stride == 1)
    return run_kernel_on_threads(p, gemm_of_outer_product<T>, p.m > 6);
  if (suits_dots(p)) return run_kernel_on_threads(p, gemm_by_dots<T>, p.m > p.n);
  // Threads that share out the rows each pack all of b.
  run_kernel_on_threads(p, gemm_by_panels<T>, p.m >= std::min<int64_t>(p.n, 48L * num_threads()));
}

template void gemm(Gemm<float>);
template void gemm(Gemm<double>);

}  // namespace reel::detail
