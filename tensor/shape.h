#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>

namespace reel {

/// The most axes that a tensor can have.
inline constexpr int kMaxRank = 8;

namespace detail {

[[noreturn]] void fail_rank(size_t rank);

}  // namespace detail

/// The sizes of a tensor's axes, held inline. With no axes it describes a single number.
class Shape {
 public:
  Shape() = default;
  /// These two throw for more than `kMaxRank` sizes. `numel` checks the sizes themselves.
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims) {
    if (dims.size() > kMaxRank) detail::fail_rank(dims.size());
    for (const int64_t size : dims) dims_[rank_++] = size;
  }

  /// The number of axes.
  int rank() const { return rank_; }

  /// A negative axis counts from the end. Throws for one that is out of range.
  int64_t operator[](int axis) const { return dims_[index_of(axis, "Shape")]; }
  int64_t& operator[](int axis) { return dims_[index_of(axis, "Shape")]; }

  /// The axis counted from the front. The error for one out of range names `op`.
  int index_of(int axis, const char* op) const {
    if (axis < -rank_ || axis >= rank_) fail_axis(axis, op);
    return axis < 0 ? axis + rank_ : axis;
  }

  /// The product of the sizes. Throws if one is negative or the product is above 2^59.
  int64_t numel() const;

  /// Adds a last axis. Throws if there are `kMaxRank` already.
  void push_back(int64_t size) {
    if (rank_ == kMaxRank) detail::fail_rank(kMaxRank + 1);
    dims_[rank_++] = size;
  }

  /// The sizes of the axes in [begin, end), which must be within [0, rank].
  Shape part(int begin, int end) const;

  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + rank_; }

  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (dims_[axis] != other.dims_[axis]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] void fail_axis(int axis, const char* op) const;

  int rank_ = 0;  // First, to share a cache line with the sizes that are in use.
  std::array<int64_t, kMaxRank> dims_{};
};

/// The shape that both stretch to under NumPy's rule. The error for a misfit names `op`.
Shape broadcast(const Shape& a, const Shape& b, const char* op = "broadcast");

/// "[64, 784]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace reel
