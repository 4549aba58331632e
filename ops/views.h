#pragma once

#include <cstdint>
#include <vector>

#include <reel/autograd/variable.h>
#include <reel/ops/axes.h>

// Ops that rearrange elements of any dtype. Their results share memory with their input.
namespace reel {

/// As the Tensor method of the same name. So `reshape` copies where the strides allow no view.
Variable reshape(const Variable& x, const Shape& shape);
Variable transpose(const Variable& x, int axis0, int axis1);
Variable permute(const Variable& x, const Axes& axes);
Variable slice(const Variable& x, int axis, int64_t begin, int64_t end, int64_t step = 1);
Variable expand(const Variable& x, const Shape& shape);

/// Drops the axes of size 1, or those of them that are listed.
Variable squeeze(const Variable& x, const Axes& axes = {});
/// Adds an axis of size 1, which is `axis` of the result.
Variable unsqueeze(const Variable& x, int axis);
/// Joins the axes from `first` to `last` into one, as `reshape` would.
Variable flatten(const Variable& x, int first = 0, int last = -1);

/// One position along an axis, which is dropped. A negative one counts from the end.
Variable select(const Variable& x, int axis, int64_t position);
/// Each position in turn.
std::vector<Variable> unbind(const Variable& x, int axis = 0);

/// Pieces of this size along an axis; the last may be smaller.
std::vector<Variable> split(const Variable& x, int64_t size, int axis = 0);
/// Pieces of these sizes, which add up to the axis's.
std::vector<Variable> split(const Variable& x, const std::vector<int64_t>& sizes, int axis = 0);
/// At most `count` pieces, as `split` into the least size that allows it.
std::vector<Variable> chunk(const Variable& x, int64_t count, int axis = 0);

}  // namespace reel
