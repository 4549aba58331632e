#pragma once

#include <functional>
#include <optional>

#include <reel/autograd/internal/table_store.h>

// The weights of nn/unfilled.h. Such a one has a store in place of a tensor, so that every use of
// its value throws and other variables pay nothing for the check. `is_unfilled` tells one.
namespace reel::detail {

/// A layer's parameter that starts as `draw()`, or under `nn::unfilled` is left unfilled.
Variable drawn_parameter(const Shape& shape, DType dtype, std::function<Tensor()> draw);

/// What is to change in the value that an unfilled weight will get.
struct Placement {
  std::optional<DType> dtype;
  std::optional<Device> device;
  std::optional<MemoryFormat> format;
};
void place_unfilled(const Variable& weight, const Placement& placement);

/// `value` in the dtype, device and layout of an unfilled weight, for `replace_value`. It is the
/// same memory if it fits as it is and no one else has it.
Tensor as_value_of(const Variable& weight, Tensor value);

}  // namespace reel::detail
