#pragma once

#include <algorithm>
#include <span>

#include <reel/kernels/method.h>
#include <reel/tensor/tensor.h>

// Padding with copies of a tensor's own elements, and its transpose.
namespace reel::detail {

/// How one axis is padded. The default is an axis that is not there.
struct Border {
  enum class Kind { reflect, replicate, circular };

  Kind kind = Kind::replicate;
  int64_t size = 1, padded_size = 1;
  /// Where position 0 lands, which is negative if it is cropped.
  int64_t start = 0;

  /// The position that a padded one is a copy of.
  constexpr int64_t source_of(int64_t padded) const {
    const int64_t place = padded - start;
    if (place >= 0 && place < size) return place;
    if (kind == Kind::replicate) return place < 0 ? 0 : size - 1;
    if (kind == Kind::circular) return place < 0 ? place + size : place - size;
    return place < 0 ? -place : 2 * (size - 1) - place;
  }

  /// Calls `body(padded)` for each copy of a position, in order.
  template <class Body>
  constexpr void for_each_copy(int64_t place, const Body& body) const {
    const auto between = [&](int64_t first, int64_t last) {
      const int64_t end = std::min<int64_t>(last + start + 1, padded_size);
      for (int64_t i = std::max<int64_t>(first + start, 0); i < end; ++i) body(i);
    };
    if (kind == Kind::replicate)
      return between(place == 0 ? -start : place, place == size - 1 ? padded_size - start : place);
    const int64_t before = kind == Kind::circular ? place - size : -place;
    const int64_t after = kind == Kind::circular ? place + size : 2 * (size - 1) - place;
    if (before != place) between(before, before);
    between(place, place);
    if (after != place) between(after, after);
  }
};

struct AxisBorder {
  int axis;
  Border border;
};

/// These two follow the order of their first argument. There is at least one border.
Tensor with_borders(const Tensor& x, std::span<const AxisBorder> borders);
/// For each element the sum of its copies, of floats.
Tensor sums_of_copies(const Tensor& padded, std::span<const AxisBorder> borders);

/// Both tensors are contiguous as [outer, rows, columns, inner], and are not empty.
struct BorderProblem {
  const Tensor& plain;
  const Tensor& padded;
  int64_t outer, inner;
  Border rows, columns;
};

struct BorderMethod {
  const char* name;
  bool (*takes)(const BorderProblem& problem);
  void (*pad)(const BorderProblem& problem);
  void (*add_copies)(const BorderProblem& problem);
};

template <>
Methods<BorderMethod> methods_on(Device device);

}  // namespace reel::detail
