#pragma once

// What goes between the braces of `index` and `index_put`, by NumPy's rules:
//
//   x.index({Slice{2, 5}, 0, newaxis, ellipsis, ids, mask})     x[2:5, 0, None, ..., ids, mask]
//
// Subscripts apply to the axes in turn, and axes that are left over are kept whole. All tensors
// broadcast together, a mask as the vector of its true elements. Their shape takes the place of the
// axes that they index, or goes first if a slice, `newaxis` or `ellipsis` stands between them. For
// that rule, an integer beside tensors counts as one of them.

#include <concepts>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include <reel/autograd/variable.h>

namespace reel {

/// Python's `start:stop:step`. So `Slice{}` is `:`, `Slice{2}` is `2:`, `Slice{{}, 5}` is `:5` and
/// `Slice{.step = -1}` is `::-1`. Negative bounds count from the end, and all are clamped.
struct Slice {
  std::optional<int64_t> start = {};
  std::optional<int64_t> stop = {};
  int64_t step = 1;  ///< Not 0.
};

/// The type of `newaxis`.
struct NewAxis {};
/// Python's `None`: it adds an axis of size 1.
inline constexpr NewAxis newaxis;

/// The type of `ellipsis`.
struct Ellipsis {};
/// Python's `...`: as many whole axes as the other subscripts leave. There is at most one.
inline constexpr Ellipsis ellipsis;

/// One item between the braces. A `std::vector` of them may take the place of the braces.
class Subscript {
 public:
  /// One position, whose axis is dropped. A negative one counts from the end.
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Subscript(Integer position)
      : value_(position > 0 && static_cast<int64_t>(position) < 0
                   ? INT64_MAX
                   : static_cast<int64_t>(position)) {}
  Subscript(const Slice& slice) : value_(slice) {}
  Subscript(NewAxis tag) : value_(tag) {}
  Subscript(Ellipsis tag) : value_(tag) {}

  /// Positions of any integer dtype, which may be negative and may repeat. Or a boolean mask with
  /// the shape of the axes that it covers; counting one on a GPU waits for it.
  Subscript(Tensor indices) : value_(std::move(indices)) {}
  Subscript(const std::same_as<Variable> auto& indices)
      : value_(indices.is_dense() ? indices.value() : Tensor()) {}
  /// A list of positions: `x.index({{0, 2}})` is `x[[0, 2]]`.
  Subscript(const std::vector<int64_t>& positions)
      : value_(Tensor::from(positions, {std::ssize(positions)}, Device::cpu())) {}
  Subscript(std::initializer_list<int64_t> positions) : Subscript(std::vector(positions)) {}

  /// Write `Slice{}` for a whole axis, and give a mask as a Tensor.
  Subscript() = delete;
  template <std::same_as<bool> Flag>
  Subscript(std::initializer_list<Flag> mask) = delete;

  /// Internal.
  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(value_);
  }
  /// Internal. Null if it is of another kind.
  template <class Kind>
  const Kind* get_if() const {
    return std::get_if<Kind>(&value_);
  }

 private:
  std::variant<int64_t, Slice, NewAxis, Ellipsis, Tensor> value_;
};

namespace detail {

/// Those of one call, which it does not outlive.
class SubscriptList : public std::span<const Subscript> {
 public:
  SubscriptList(std::initializer_list<Subscript> list) : span(list.begin(), list.size()) {}
  SubscriptList(const std::vector<Subscript>& list) : span(list) {}
};

}  // namespace detail
}  // namespace reel
