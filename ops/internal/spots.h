#pragma once

#include <utility>

#include <reel/autograd/variable.h>
#include <reel/kernels/indexing.h>

// Reading and writing some elements of a variable, as recorded ops under the name `op`. Positions
// are checked, and out of their giver's reach.
namespace reel::detail {

/// A user's indices, as such positions beside x.
Tensor positions_along(const char* op, const Variable& x, int axis, const Tensor& indices);

/// Checks that the indices are no larger than x, except along `free_axis`, and cuts x down to them.
Variable cut_to(const char* op, const Shape& indices, Variable x, const char* what, int free_axis);

/// x broadcast with a user's mask, with at least one axis, and the spots where the mask holds.
std::pair<Variable, Spots> under_mask(const char* op, const Variable& x, const Variable& mask);

Variable take_at(const char* op, const Variable& x, const Spots& spots);

/// A copy of x with the values assigned or added. They have its dtype, and the shape that `take_at`
/// gives.
Variable written_at(const char* op, const Variable& x, const Spots& spots, const Variable& values,
                    Combine how);
/// Likewise in place.
void write_at(const char* op, const Variable& x, const Spots& spots, const Variable& values,
              Combine how);

/// A view of one number.
Variable repeated_number(const char* op, Scalar number, const Shape& shape, const Variable& like);

}  // namespace reel::detail
