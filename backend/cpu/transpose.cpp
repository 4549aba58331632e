#include <algorithm>

#include <reel/backend/cpu/matrix.h>
#include <reel/backend/cpu/simd.h>

namespace reel::detail {
namespace {

// Calls `body(first)` for squares that cover [0, size). The last one overlaps its neighbour.
template <int64_t Side, class Body>
void for_each_square(int64_t size, const Body& body) {
  for (int64_t first = 0; first < size; first += Side)
    body(std::max<int64_t>(0, std::min(first, size - Side)));
}

// With `IsWhole`, there are at least a vector's lanes of rows and of columns.
template <class V, bool IsWhole, class T>
void transpose_squares(const Matrix<T>& x, int64_t rows, int64_t columns, T* to, int64_t stride) {
  constexpr int64_t kSide = V::kLanes;
  for_each_square<kSide>(rows, [&](int64_t i) {
    for_each_square<kSide>(columns, [&](int64_t j) {
      std::array<V, kSide> square;
      const T* from = x.data + i * x.row_stride + j;
      simd::unroll<kSide>([&](auto row) {
        if (!IsWhole && row >= rows) return;
        square[row] = IsWhole || columns >= kSide ? V::load(from) : V::load_first(from, columns);
        from += x.row_stride;
      });
      V::transpose(square);
      T* line = to + j * stride + i;
      simd::unroll<kSide>([&](auto row) {
        if (!IsWhole && row >= columns) return;
        IsWhole || rows >= kSide ? square[row].store(line) : square[row].store_first(line, rows);
        line += stride;
      });
    });
  });
}

}  // namespace

template <class T>
void pack_transposed(const Matrix<T>& matrix, int64_t rows, int64_t columns, T* to,
                     int64_t to_stride) {
  // By reference: a copy would load in wide pieces what the caller has just stored, and stall.
  simd::vectorize<T>([&]<class V>() {
    const Matrix<T> x = matrix;
    const int64_t least = std::min(rows, columns);
    if (x.column_stride == 1 && least >= V::kLanes)
      return transpose_squares<V, true>(x, rows, columns, to, to_stride);
    if (x.column_stride == 1 && least > 2)
      return transpose_squares<V, false>(x, rows, columns, to, to_stride);
    for (int64_t first = 0; first < columns; first += 64) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = first; j < std::min(first + 64, columns); ++j)
          to[j * to_stride + i] = *x.at(i, j);
      }
    }
  });
}

template void pack_transposed(const Matrix<float>&, int64_t, int64_t, float*, int64_t);
template void pack_transposed(const Matrix<double>&, int64_t, int64_t, double*, int64_t);

}  // namespace reel::detail
