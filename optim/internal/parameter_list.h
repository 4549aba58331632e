#pragma once

#include <vector>

#include <reel/autograd/variable.h>

namespace reel::detail {

/// Each of them once. Throws if there are none, or an optimizer could not update one in place.
std::vector<Variable> distinct_parameters(std::vector<Variable> params);

}  // namespace reel::detail
