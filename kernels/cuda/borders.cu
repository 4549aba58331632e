// Padding and its transpose, a thread for each element that is written.

#include <reel/kernels/borders.h>
#include <reel/kernels/cuda/elements.h>

namespace reel::detail::gpu {
namespace {

// Of a contiguous [images, height, width, inner].
struct PixelPlace {
  __device__ PixelPlace(int64_t offset, int64_t height, int64_t width, int64_t inner)
      : image(offset / inner / width / height),
        row(offset / inner / width % height),
        column(offset / inner % width),
        within(offset % inner) {}

  int64_t image, row, column, within;
};

template <class T>
void write_padded(const BorderProblem& p) {
  const auto* plain = static_cast<const T*>(p.plain.raw_data());
  auto* padded = static_cast<T*>(p.padded.output_bytes());
  const Border rows = p.rows;
  const Border columns = p.columns;
  const int64_t inner = p.inner;
  for_each(p.padded.device(), p.padded.numel(), [=] __device__(int64_t i) {
    const PixelPlace at(i, rows.padded_size, columns.padded_size, inner);
    const int64_t row = at.image * rows.size + rows.source_of(at.row);
    padded[i] = plain[(row * columns.size + columns.source_of(at.column)) * inner + at.within];
  });
}

void pad_by_elements(const BorderProblem& p) {
  visit_bits(p.plain.dtype(), [&]<class T>() { write_padded<T>(p); });
}

template <class T>
void write_sums_of_copies(const BorderProblem& p) {
  const ElementsIn<T> padded(p.padded);
  const ElementsOut<T> plain(p.plain);
  const Border rows = p.rows;
  const Border columns = p.columns;
  const int64_t inner = p.inner;
  for_each(p.plain.device(), p.plain.numel(), [=] __device__(int64_t i) {
    const PixelPlace at(i, rows.size, columns.size, inner);
    T total = 0;
    rows.for_each_copy(at.row, [&](int64_t row) {
      const int64_t first = (at.image * rows.padded_size + row) * columns.padded_size;
      columns.for_each_copy(at.column, [&](int64_t column) {
        total += padded[(first + column) * inner + at.within];
      });
    });
    plain.set(i, total);
  });
}

void add_copies_by_elements(const BorderProblem& p) {
  visit_real(widened(p.plain.dtype()), [&]<class T>() { write_sums_of_copies<T>(p); });
}

}  // namespace

extern const BorderMethod kBordersByElements{"border_elements", nullptr, pad_by_elements,
                                             add_copies_by_elements};

}  // namespace reel::detail::gpu
