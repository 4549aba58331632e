#pragma once

#include <cstdint>

#include <reel/backend/cpu/matrix.h>

namespace reel::detail {

/// c = a b + bias, where a is [m, k], b is [k, n] and c is row-major and overlaps neither.
template <class T>
struct Gemm {
  int64_t m, n, k;
  Matrix<T> a, b;
  T* c;
  int64_t c_stride;
  const T* bias = nullptr;  ///< n numbers that are added to each row, if given.
  bool adds = false;        ///< To the numbers that c holds, and then there is no bias.

  Gemm rows(int64_t begin, int64_t end) const {
    return {end - begin, n, k, a.from(begin, 0), b, c + begin * c_stride, c_stride, bias, adds};
  }
  Gemm columns(int64_t begin, int64_t end) const {
    const T* part = bias == nullptr ? nullptr : bias + begin;
    return {m, end - begin, k, a, b.from(0, begin), c + begin, c_stride, part, adds};
  }

  /// Makes c what the product is to be added to.
  void prepare_sums() const {
    for (int64_t i = 0; i < m && !adds; ++i) {
      for (int64_t j = 0; j < n; ++j) c[i * c_stride + j] = bias == nullptr ? T{0} : bias[j];
    }
  }
};

/// Picks a kernel by shape and layout alone, so the bits are the same on any number of threads.
template <class T>
void gemm(Gemm<T> product);

/// Up to this k, `adds` gives the bits that a separate addition would.
inline constexpr int64_t kGemmDepth = 256;

/// The least number of multiply-adds that pays for a second thread.
inline constexpr int64_t kGemmGrain = 1 << 19;

}  // namespace reel::detail
