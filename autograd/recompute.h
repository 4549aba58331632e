#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <utility>

#include <reel/autograd/tracer.h>
#include <reel/autograd/variable.h>
#include <reel/base/function_ref.h>

namespace reel {

namespace detail {
void run_forgetting(FunctionRef<void()> run, std::function<void()> run_again);
}  // namespace detail

/// Returns `function(inputs...)`, but keeps none of the values that its ops save. Backward calls a
/// copy of it again to get them, with the same random numbers. The graph is the ordinary one, so
/// hooks, `grad` and `create_graph` work as they would without this.
///
/// The function must do the same each time, and what it refers to must outlive the graph. A tensor
/// that its ops read must not change until then; that is an Error, except that what Tensor's
/// own methods read is not checked.
template <std::copy_constructible Function, std::convertible_to<Variable>... Inputs>
auto recompute(const Function& function, const Inputs&... inputs) {
  if (!is_recording()) return function(Variable(inputs)...);
  std::optional<decltype(function(Variable(inputs)...))> result;
  detail::run_forgetting([&] { result.emplace(function(Variable(inputs)...)); },
                         [function, ... kept = Variable(inputs)] { function(kept...); });
  return std::move(result).value();
}

}  // namespace reel
