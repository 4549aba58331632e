#include <reel/optim/internal/parameter_list.h>

#include <algorithm>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/repeats.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

void require_updatable(const Variable& param, size_t position) {
  if (!param.defined()) fail("Optimizer: parameter {} is an undefined Variable", position);
  if (param.is_sparse())
    fail("Optimizer: parameter {} is sparse; only its gradient may be", position);
  if (!param.is_leaf() || !is_real(param.dtype()) || !param.value().is_contiguous()) {
    fail(
        "Optimizer: parameter {} is {}, in {}{}; it must be a contiguous f32 or f64 leaf, as "
        "parameter() makes",
        position, describe(param), param.dtype(),
        param.value().is_contiguous() ? "" : " and not contiguous");
  }
  require_writable(param.value(), "Optimizer");
}

}  // namespace

std::vector<Variable> distinct_parameters(std::vector<Variable> params) {
  if (params.empty()) fail("Optimizer: the list of parameters is empty");
  for (size_t i = 0; i < params.size(); ++i) require_updatable(params[i], i);
  remove_repeats(params, std::identity());
  return params;
}

ParameterMemory::ParameterMemory(std::vector<Variable> params) {
  std::erase_if(params, [](const Variable& param) { return param.value().numel() == 0; });
  std::sort(params.begin(), params.end(), [](const Variable& a, const Variable& b) {
    return std::less<>()(a.value().raw_data(), b.value().raw_data());
  });
  for (size_t i = 1; i < params.size(); ++i) {
    if (may_overlap(params[i - 1].value(), params[i].value())) {
      fail("Optimizer: {} and {} share memory; to tie weights, use one Variable in both places",
           describe(params[i - 1]), describe(params[i]));
    }
  }
  by_address_ = std::move(params);
}

bool ParameterMemory::overlaps(const Tensor& tensor) const {
  const auto next = std::ranges::partition_point(by_address_, [&](const Variable& param) {
    return end_address(param.value()) <= reinterpret_cast<uintptr_t>(tensor.raw_data());
  });
  return next != by_address_.end() && may_overlap(next->value(), tensor);
}

}  // namespace reel::detail
