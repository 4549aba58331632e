#pragma once

// What the models in this folder share. They have the names and layouts that `transformers` gives
// them, and no dropout.

#include <reel/reel.h>

namespace models {

using namespace reel;

/// A module that holds one layer under a name, as some paths in the published files need.
template <class Inner>
struct Named : nn::Layer {
  template <class... Arguments>
  explicit Named(const std::string& name, const Arguments&... arguments)
      : inner(add_module<Inner>(name, arguments...)) {}
  Variable forward(const Variable& x) override { return inner(x); }

  Inner& inner;
};

/// The four projections of attention, under names that differ from model to model.
struct Attention : nn::Module {
  struct Config {
    int64_t width, heads;
    /// Of the queries, keys, values and output. An empty one is left out.
    std::array<std::string, 4> names = {"q_proj", "k_proj", "v_proj", "out_proj"};
    std::array<bool, 4> biases = {true, true, true, true};
  };

  explicit Attention(const Config& config) : heads(config.heads) {
    for (size_t i = 0; i < config.names.size() && !config.names[i].empty(); ++i) {
      projections.push_back(&add_module(
          config.names[i], nn::Linear(config.width, config.width, {.bias = config.biases[i]})));
    }
  }

  /// The queries come from x [N, T, width], and the keys and values from `source`.
  Variable operator()(const Variable& x, const Variable& source,
                      const AttentionOptions& options = {}) const {
    const auto by_heads = [&](int i, const Variable& y) {
      return transpose(reshape((*projections[i])(y), {y.shape()[0], y.shape()[1], heads, -1}), 1,
                       2);
    };
    const Variable mixed = flatten(
        transpose(attention(by_heads(0, x), by_heads(1, source), by_heads(2, source), options), 1,
                  2),
        2);
    return projections.size() > 3 ? (*projections[3])(mixed) : mixed;
  }

  int64_t heads;
  std::vector<nn::Linear*> projections;
};

}  // namespace models
