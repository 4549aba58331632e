#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <reel/nn/layer.h>

namespace reel::nn {

/// A Layer, or a plain function such as `relu`. Beside <cmath>, `tanh` is ambiguous; use `Tanh()`.
template <class T>
concept LayerLike = std::is_invocable_r_v<Variable, T&, const Variable&>;

/// Applies its steps in order. They are named by position, as in PyTorch: "0.weight", "2.bias".
/// What a lambda captures is not among the parameters.
class Sequential : public Layer {
 public:
  Sequential() = default;

  template <LayerLike... Steps>
  explicit Sequential(Steps... steps) {
    (append(std::move(steps)), ...);
  }

  /// Takes ownership of a last step. An optimizer that exists already does not get its parameters.
  template <LayerLike Next>
  void append(Next step) {
    if constexpr (std::derived_from<Next, Layer>) {
      append_layer(add_module(next_name(), std::move(step)));
    } else {
      static_assert(
          !std::derived_from<std::remove_cvref_t<std::unwrap_reference_t<Next>>, Module>,
          "a step with parameters must be an nn::Layer, and be moved in, or it is not trained");
      append_function(std::move(step));
    }
  }

  Variable forward(const Variable& x) override;
  /// The number of steps, functions included.
  size_t size() const { return steps_.size(); }
  /// One of its steps, as for registering a hook on it. Throws for a position past the end.
  Layer& operator[](size_t position);

 private:
  std::string next_name() const;
  void append_layer(Layer& part);
  void append_function(std::function<Variable(const Variable&)> function);

  std::vector<Layer*> steps_;
};

}  // namespace reel::nn
