#pragma once

// Ops that pick and join parts of dense variables of any dtype. Their results are copies. Indices
// have any integer dtype, are not negative, and may repeat.

#include <optional>
#include <vector>

#include <reel/autograd/variable.h>
#include <reel/ops/axes.h>
#include <reel/ops/scatter.h>
#include <reel/ops/subscript.h>

namespace reel {

/// One part or more, with the same dtype and the same sizes along the other axes.
Variable concat(const std::vector<Variable>& parts, int axis = 0);
/// Parts of one shape, along a new axis.
Variable stack(const std::vector<Variable>& parts, int axis = 0);

/// The positions `indices`, a vector, along an axis.
Variable index_select(const Variable& x, int axis, const Tensor& indices);

/// For axis 1, result[i][j] = x[i][indices[i][j]]. The indices have x's number of axes, and along
/// the other axes are no larger than x.
Variable gather(const Variable& x, int axis, const Tensor& indices);

/// A vector of the elements where the boolean mask holds, in row-major order. The two broadcast. It
/// waits for a mask on a GPU.
Variable masked_select(const Variable& x, const Variable& mask);

/// Reverses each of the axes.
Variable flip(const Variable& x, const Axes& axes);

/// What `pad` puts before a b c: 0 0, or c b, or a a, or b c.
enum class PadMode { constant, reflect, replicate, circular };

/// By default, `pad` adds zeros.
struct PadOptions {
  /// `reflect` needs widths below the axis's size, and `circular` at most that size.
  PadMode mode = PadMode::constant;
  Scalar value = 0;  ///< For `constant`. It must fit the dtype, as in `where`.
};

/// The widths are pairs, before and after, from the last axis backwards. A negative one crops.
Variable pad(const Variable& x, const std::vector<int64_t>& widths, const PadOptions& options = {});

/// i64 [..., classes], with a 1 at each label. By default there is one class more than the largest.
Tensor one_hot(const Tensor& labels, std::optional<int64_t> classes = {});

/// As above, for integers that an op gave.
Variable index_select(const Variable& x, int axis, const std::same_as<Variable> auto& indices) {
  return index_select(x, axis, indices.value());
}
Variable gather(const Variable& x, int axis, const std::same_as<Variable> auto& indices) {
  return gather(x, axis, indices.value());
}
Tensor one_hot(const std::same_as<Variable> auto& labels, std::optional<int64_t> classes = {}) {
  return one_hot(labels.value(), classes);
}

}  // namespace reel
