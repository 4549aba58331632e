#pragma once

#include <cstddef>
#include <span>

#include <reel/base/host_device.h>
#include <reel/tensor/tensor.h>

// Sums of groups of rows that lie anywhere: a merge, or the bags of a table. Each is a left fold.
namespace reel::detail {

/// A row of contiguous numbers, and the id that it is summed under.
struct RowRef {
  int64_t id;
  const std::byte* data;
};

/// Where the rows of a tensor lie. It holds a copy if they are not contiguous.
class RowSource {
 public:
  explicit RowSource(const Tensor& values);
  const std::byte* operator[](int64_t row) const { return first_ + row * stride_; }

 private:
  Tensor values_;
  const std::byte* first_;
  int64_t stride_;
};

/// Row i of contiguous `out` becomes the sum of `rows` from `starts[i]` up to `starts[i + 1]`, or
/// their mean, or zero if there are none. The last start is the number of rows. They hold `dtype`,
/// and `out` has that or its widened form.
/// Returns true only if the sums are *modest*: finite, and with a norm far from overflow.
bool sum_groups_into(const Tensor& out, DType dtype, std::span<const RowRef> rows,
                     std::span<const int64_t> starts, bool takes_means = false);

/// Rows of `dtype` that are to be summed in groups, as above.
struct RowGroups {
  int64_t terms_in(int64_t first, int64_t count) const {
    return starts[first + count] - starts[first];
  }
  /// Writes the sums of those groups as contiguous rows of `dtype`, on the calling thread.
  void sum(int64_t first, int64_t count, void* out) const;

  DType dtype = DType::f32;
  int64_t width = 0;
  std::span<const RowRef> rows;
  std::span<const int64_t> starts;
};

/// A zero in either gives zero, whatever the other is.
template <class T>
REEL_HOST_DEVICE T row_times(T element, T factor) {
  return element == 0 || factor == 0 ? 0 : element * factor;
}

struct ScaledRow {
  const std::byte* data;
  double factor;
};

/// Of a contiguous vector of f32 or f64. An undefined one holds ones.
double factor_at(const Tensor& factors, int64_t index);

/// As `sum_groups_into` for groups that are not empty. Each product is first rounded to `dtype`.
void sum_scaled_groups_into(const Tensor& out, DType dtype, std::span<const ScaledRow> rows,
                            std::span<const int64_t> starts);

}  // namespace reel::detail
