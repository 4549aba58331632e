#pragma once

#include <vector>

#include <reel/autograd/variable.h>

namespace reel::detail {

/// Each of them once. Throws if there are none, or an optimizer could not update one in place.
std::vector<Variable> distinct_parameters(std::vector<Variable> params);

/// Where some parameters lie.
class ParameterMemory {
 public:
  /// Throws if two of them share memory: threads would race to update it twice.
  explicit ParameterMemory(std::vector<Variable> params);
  bool overlaps(const Tensor& tensor) const;

 private:
  std::vector<Variable> by_address_;
};

}  // namespace reel::detail
