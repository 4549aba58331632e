#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <reel/nn/module.h>

namespace reel::nn {

/// Applies its steps in order. A step is a Layer, or a plain function such as `relu`. Steps are
/// named by position, as in PyTorch: "0.weight", "2.bias". What a lambda captures is not among the
/// parameters.
class Sequential : public Layer {
 public:
  Sequential() = default;

  template <class... Steps>
    requires(std::is_invocable_r_v<Variable, Steps&, const Variable&> && ...)
  explicit Sequential(Steps... steps) {
    (append(std::move(steps)), ...);
  }

  template <class Step>
    requires std::is_invocable_r_v<Variable, Step&, const Variable&>
  void append(Step step) {
    if constexpr (std::derived_from<Step, Layer>) {
      steps_.push_back(&add_module(std::to_string(steps_.size()), std::move(step)));
    } else {
      static_assert(
          !std::derived_from<std::remove_cvref_t<std::unwrap_reference_t<Step>>, Module>,
          "a step with parameters must be an nn::Layer, and be moved in, or it is not trained");
      append(Function<Step>(std::move(step)));
    }
  }

  Variable forward(const Variable& x) override {
    Variable result = x;
    for (Layer* step : steps_) result = (*step)(result);
    return result;
  }

  size_t size() const { return steps_.size(); }

 private:
  template <class Callable>
  class Function final : public Layer {
   public:
    explicit Function(Callable callable) : callable_(std::move(callable)) {}
    Variable forward(const Variable& x) override { return callable_(x); }

   private:
    Callable callable_;
  };

  std::vector<Layer*> steps_;
};

}  // namespace reel::nn
