#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <span>

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// Where a view's elements lie, in row-major order, with neighbouring axes merged wherever their
/// elements are evenly spaced. It has at least one axis; the last one is a *run*.
struct Layout {
  Layout() = default;
  Layout(const Shape& shape, std::span<const int64_t> steps);

  constexpr int64_t run_length() const { return sizes[rank - 1]; }
  constexpr int64_t run_stride() const { return strides[rank - 1]; }
  constexpr bool is_contiguous() const { return rank == 1 && strides[0] == 1; }
  /// Whether neighbours in memory are in neighbouring runs.
  constexpr bool is_transposed() const {
    return rank > 1 && strides[rank - 2] == 1 && run_stride() > 1;
  }

  constexpr int64_t offset_of(int64_t position) const {
    int64_t offset = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      offset += position % sizes[axis] * strides[axis];
      position /= sizes[axis];
    }
    return offset + position * strides[0];
  }

  int rank = 0;
  std::array<int64_t, kMaxRank> sizes;
  Strides strides;
};

/// How many runs of a transposed view `gather` reads together, to use its cache lines whole.
inline constexpr int64_t kRunsTogether = 32;

/// The count, near `usual`, with which `gather` reads this view fastest, block after block.
constexpr int64_t best_block(const Layout& layout, int64_t usual) {
  const int64_t run = layout.run_length();
  if (layout.is_transposed()) return std::clamp<int64_t>(kRunsTogether * run, usual, 1 << 18);
  if (layout.rank == 1 || run == 0 || run > usual) return usual;
  const int64_t aligned = std::lcm(run, 16);  // Whole runs, and if possible whole vectors.
  return usual - usual % (aligned <= usual ? aligned : run);
}

/// Between contiguous arrays, by the rules that `Tensor` states.
void convert_array(DType from_dtype, const void* from, DType to_dtype, void* to, int64_t count);

/// Copies `count` elements, starting at row-major `position`, from a view into contiguous memory.
void gather(DType dtype, const void* view, const Layout& layout, int64_t position, int64_t count,
            void* packed);
/// Likewise from a tensor, converting to `dtype`.
void gather_as(DType dtype, const Tensor& source, int64_t position, int64_t count, void* packed);
/// The reverse of `gather`.
void scatter(DType dtype, void* view, const Layout& layout, int64_t position, int64_t count,
             const void* packed);
/// Likewise, but adds f32 or f64 terms to a view of their dtype or of f64, whose runs are
/// contiguous or have one place for all their elements.
void scatter_add(DType dtype, void* view, const Layout& layout, int64_t position, int64_t count,
                 DType terms_dtype, const void* terms);

/// The strides of `tensor` broadcast to `shape`. The error for a misfit names `op`.
Strides broadcast_strides(const Tensor& tensor, const Shape& shape, const char* op);

/// Of its elements, without any gaps between them.
inline size_t bytes_of(const Tensor& tensor) { return tensor.numel() * size_of(tensor.dtype()); }

/// The address just past a tensor's last element.
inline uintptr_t end_address(const Tensor& tensor) {
  int64_t extent = tensor.numel();
  if (!tensor.is_contiguous())
    extent = Layout(tensor.shape(), tensor.strides()).offset_of(extent - 1) + 1;
  return reinterpret_cast<uintptr_t>(tensor.raw_data()) +
         static_cast<size_t>(extent) * size_of(tensor.dtype());
}

/// Whether the stretches of memory from each one's first element to its last intersect.
inline bool may_overlap(const Tensor& a, const Tensor& b) {
  return reinterpret_cast<uintptr_t>(a.raw_data()) < end_address(b) &&
         reinterpret_cast<uintptr_t>(b.raw_data()) < end_address(a);
}

/// An axis along which its elements share one place, as after `expand`.
std::optional<int> broadcast_axis(const Tensor& tensor);

/// Throws if it is read-only or has such an axis.
void require_writable(const Tensor& tensor, const char* op);

}  // namespace reel::detail
