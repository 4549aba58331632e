#pragma once

#include <reel/autograd/variable.h>

// Ordering dense variables of any dtype along an axis. NaN counts as the largest, and ties keep
// their order.
namespace reel {

/// Two of the same shape, in new memory.
struct Sorted {
  Variable values;  ///< Gradients flow through them.
  Tensor indices;   ///< i64: where each value was.
};

/// Both results have x's shape.
Sorted sort(const Variable& x, int axis = -1, bool descending = false);

/// The first k of a descending sort, or without `largest` of an ascending one. k is from 0 to the
/// axis's size.
Sorted topk(const Variable& x, int64_t k, int axis = -1, bool largest = true);

/// The largest or the least so far along an axis, and where that last occurred. NaN wins both.
Sorted cummax(const Variable& x, int axis);
Sorted cummin(const Variable& x, int axis);

/// The middle element in sorted order, or the lower of two; NaN if there is one. The axis is not
/// empty, and with `keepdim` it stays, with size 1.
Sorted median(const Variable& x, int axis, bool keepdim = false);
/// Likewise of all elements. Ties share the gradient evenly.
Variable median(const Variable& x);

/// These catch a flag in the axis's place.
Sorted sort(const Variable& x, std::same_as<bool> auto flag) = delete;
Sorted topk(const Variable& x, int64_t k, std::same_as<bool> auto flag) = delete;
Sorted median(const Variable& x, std::same_as<bool> auto flag) = delete;

}  // namespace reel
