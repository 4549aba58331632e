#pragma once

#include <cstdint>

#include <reel/base/internal/integers.h>

namespace reel::detail {

/// A read-only matrix with any strides, counted in elements.
template <class T>
struct Matrix {
  const T* data;
  int64_t row_stride, column_stride;

  const T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  /// The part that starts at this element.
  Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// A stride for rows of this length that is an odd number of cache lines, so that a column's
/// elements do not evict each other.
constexpr int64_t spread_stride(int64_t length) { return round_up(length, 16) | 16; }

/// Writes the transpose of x [rows, columns] as row-major memory, on the calling thread.
template <class T>
void pack_transposed(const Matrix<T>& x, int64_t rows, int64_t columns, T* to, int64_t to_stride);

}  // namespace reel::detail
