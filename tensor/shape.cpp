#include <reel/tensor/shape.h>

#include <algorithm>
#include <ostream>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/integers.h>

namespace reel {

using detail::fail;

void detail::fail_rank(size_t rank) {
  fail("Shape: {} axes were asked for; a tensor has at most {}", rank, kMaxRank);
}

void Shape::fail_axis(int axis, const char* op) const {
  if (rank_ == 0) fail("{}: axis {} is out of range: the shape [] has no axes", op, axis);
  fail("{}: axis {} is out of range for shape {}; it must be from {} to {}", op, axis, *this,
       -rank_, rank_ - 1);
}

int64_t Shape::numel() const {
  // Empty axes count as 1 here, as they do in strides.
  int64_t span = 1;
  bool is_empty = false;
  for (const int64_t size : *this) {
    if (size < 0) fail("Shape: {} has a negative size", *this);
    if (__builtin_mul_overflow(span, std::max<int64_t>(size, 1), &span) ||
        span > detail::kMostTensorElements) {
      fail("Shape: {} is too large; a tensor has at most 2^59 elements", *this);
    }
    is_empty |= size == 0;
  }
  return is_empty ? 0 : span;
}

Shape Shape::part(int begin, int end) const {
  if (begin < 0 || begin > end || end > rank_) {
    fail("Shape: axes [{}, {}) are not a part of {}", begin, end, *this);
  }
  return Shape(std::span(dims_.data() + begin, dims_.data() + end));
}

Shape broadcast(const Shape& a, const Shape& b, const char* op) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = -shorter.rank(); axis < 0; ++axis) {
    if (result[axis] == 1) result[axis] = shorter[axis];
    if (shorter[axis] != result[axis] && shorter[axis] != 1) {
      fail(
          "{}: shapes {} and {} do not broadcast; counted from the last axis, each pair of sizes "
          "must be equal or contain a 1",
          op, a, b);
    }
  }
  return result;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return fmt::format("[{}]", text);
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace reel
