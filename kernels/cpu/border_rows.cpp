// Padding and its transpose, a row at a time: the middle of a row is one run, and its few other
// columns go one by one.

#include <cstring>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/kernels/borders.h>
#include <reel/tensor/internal/float_arrays.h>

namespace reel::detail::cpu {
namespace {

// Calls `move(plain, padded, count)` with the offsets of runs that correspond within a row.
template <class Move>
void for_each_run_in_row(const Border& columns, int64_t inner, const Move& move) {
  const int64_t begin = std::clamp<int64_t>(columns.start, 0, columns.padded_size);
  const int64_t end = std::clamp(columns.start + columns.size, begin, columns.padded_size);
  if (begin < end) move((begin - columns.start) * inner, begin * inner, (end - begin) * inner);
  const auto border = [&](int64_t first, int64_t stop) {
    const int64_t run = columns.kind == Border::Kind::circular ? stop - first : 1;
    for (int64_t i = first; i < stop; i += run) {
      run* inner == 1 ? move(columns.source_of(i), i, 1)
                      : move(columns.source_of(i) * inner, i * inner, run * inner);
    }
  };
  border(0, begin);
  border(end, columns.padded_size);
}

// Threads share rows, so where a single row has wide columns, those become the rows.
BorderProblem with_most_rows(const BorderProblem& p) {
  if (p.rows.size > 1 || p.rows.padded_size > 1 || p.inner < 64) return p;
  return {p.plain, p.padded, p.outer, p.inner, p.columns, {}};
}

// Calls `body(image, row)` for rows [begin, end) of images of this height.
template <class Body>
void for_each_image_row(int64_t begin, int64_t end, int64_t height, const Body& body) {
  for (int64_t image = begin / height, row = begin % height; begin < end; ++begin) {
    body(image, row);
    if (++row == height) {
      row = 0;
      ++image;
    }
  }
}

template <class T>
void pad_rows(const BorderProblem& p, const T* plain, T* padded) {
  const int64_t width = p.columns.padded_size * p.inner;
  parallel_for(p.outer * p.rows.padded_size, grain_for(width), [&](int64_t begin, int64_t end) {
    const Border rows = p.rows;
    const Border columns = p.columns;
    const int64_t inner = p.inner;
    for_each_image_row(begin, end, rows.padded_size, [&](int64_t image, int64_t row) {
      const T* from = plain + (image * rows.size + rows.source_of(row)) * columns.size * inner;
      T* to = padded + (image * rows.padded_size + row) * width;
      for_each_run_in_row(columns, inner, [&](int64_t source, int64_t target, int64_t count) {
        std::memcpy(to + target, from + source, count * sizeof(T));
      });
    });
  });
}

void pad_by_rows(const BorderProblem& p) {
  visit_bits(p.plain.dtype(), [&]<class T>() {
    pad_rows(with_most_rows(p), static_cast<const T*>(p.plain.raw_data()),
             static_cast<T*>(p.padded.output_bytes()));
  });
}

template <class T>
void add_copied_rows(const BorderProblem& p) {
  const FloatsIn<T> padded(p.padded);
  const FloatsOut<T> plain(p.plain);
  const int64_t width = p.columns.size * p.inner;
  const int64_t padded_width = p.columns.padded_size * p.inner;
  parallel_for(p.outer * p.rows.size, grain_for(padded_width), [&](int64_t begin, int64_t end) {
    const ScratchArray<T> buffer(plain.is_narrow() ? width + padded_width : 1);
    T* for_sums = buffer.data();
    T* for_terms = plain.is_narrow() ? for_sums + width : nullptr;
    simd::autovectorize([=, rows = p.rows, columns = p.columns, inner = p.inner] {
      for_each_image_row(begin, end, rows.size, [&](int64_t image, int64_t row) {
        const int64_t offset = (image * rows.size + row) * width;
        T* sums = plain.start(offset, for_sums);
        std::fill_n(sums, width, 0);
        rows.for_each_copy(row, [&](int64_t copy) {
          const T* terms = padded.read((image * rows.padded_size + copy) * padded_width,
                                       padded_width, for_terms);
          for_each_run_in_row(columns, inner, [&](int64_t target, int64_t source, int64_t count) {
            for (int64_t i = 0; i < count; ++i) sums[target + i] += terms[source + i];
          });
        });
        plain.finish(offset, width, sums);
      });
    });
  });
}

void add_copies_by_rows(const BorderProblem& p) {
  visit_real(widened(p.plain.dtype()), [&]<class T>() { add_copied_rows<T>(with_most_rows(p)); });
}

}  // namespace

extern const BorderMethod kBordersByRows{"border_rows", nullptr, pad_by_rows, add_copies_by_rows};

}  // namespace reel::detail::cpu
