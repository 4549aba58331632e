#pragma once

#include <string_view>
#include <vector>

#include <reel/autograd/variable.h>

namespace reel {

/// Sums of products of dense floats, as in "bij,bjk->bik": a letter names each axis, and those that
/// the output lacks are summed over. "..." stands for any other axes, and a letter that an operand
/// has twice takes a diagonal. Between operands, axes of size 1 broadcast. Without "->" the output
/// is "..." and then the letters that occur once, in order, capitals first.
///
/// Operands are multiplied two at a time by `matmul`, and under `Autocast` in its dtype: up to
/// eight in the order that takes the fewest multiplications, and more of them cheapest pair first.
/// The result's axes may lie in any order, and it is a view of a single operand if nothing is
/// summed.
Variable einsum(std::string_view equation, const std::vector<Variable>& operands);

}  // namespace reel
