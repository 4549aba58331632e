#include <reel/nn/transformer.h>

#include <reel/base/internal/option_checks.h>
#include <reel/nn/internal/further_arguments.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/sampling.h>

namespace reel::nn {
namespace {

TransformerOptions checked_transformer_options(const char* layer, int64_t width, int64_t heads,
                                               const TransformerOptions& options) {
  if (width < 1 || heads < 1 || width % heads != 0) {
    detail::fail(
        "{}: got a width of {} and {} heads; both must be positive, and the heads divide the width",
        layer, width, heads);
  }
  detail::require_positive(layer, "dim_feedforward", options.dim_feedforward);
  detail::require_chance(layer, "the dropout", options.dropout);
  detail::require_non_negative(layer, "layer_norm_eps", options.layer_norm_eps);
  if (options.activation == nullptr)
    detail::fail("{}: the activation is null; give a function, such as relu", layer);
  return options;
}

// Makes the parts of either layer.
struct TransformerParts {
  MultiheadAttention attention(int64_t heads) const {
    return {width,
            heads,
            {.dropout = options.dropout,
             .bias = options.bias,
             .batch_first = options.batch_first,
             .dtype = options.dtype}};
  }
  Linear widen() const { return {width, options.dim_feedforward, {options.bias, options.dtype}}; }
  Linear narrow() const { return {options.dim_feedforward, width, {options.bias, options.dtype}}; }
  LayerNorm norm() const {
    return LayerNorm(width,
                     {.eps = options.layer_norm_eps, .bias = options.bias, .dtype = options.dtype});
  }

  int64_t width;
  const TransformerOptions& options;
};

// The sum to which a layer adds its branches.
struct ResidualStream {
  void add(LayerNorm& norm, detail::FunctionRef<Variable(const Variable&)> branch) {
    x = options.norm_first ? x + dropped(branch(norm(x))) : norm(x + dropped(branch(x)));
  }
  void add_self_attention(LayerNorm& norm, const MultiheadAttention& attend,
                          const AttentionMasks& masks) {
    add(norm, [&](const Variable& h) { return attend(h, h, h, masks); });
  }
  void add_feed_forward(LayerNorm& norm, Linear& widen, Linear& narrow) {
    add(norm, [&](const Variable& h) { return narrow(dropped(options.activation(widen(h)))); });
  }
  Variable dropped(const Variable& h) const { return dropout(h, options.dropout, is_training); }

  Variable x;
  const TransformerOptions& options;
  bool is_training;
};

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t width, int64_t heads,
                                                 const TransformerOptions& options)
    : options_(checked_transformer_options("TransformerEncoderLayer", width, heads, options)) {
  const TransformerParts make{width, options};
  self_attention_ = &add_module("self_attn", make.attention(heads));
  widen_ = &add_module("linear1", make.widen());
  narrow_ = &add_module("linear2", make.narrow());
  first_norm_ = &add_module("norm1", make.norm());
  second_norm_ = &add_module("norm2", make.norm());
}

Variable TransformerEncoderLayer::forward(const Variable& x) {
  ResidualStream stream{x, options_, is_training()};
  stream.add_self_attention(*first_norm_, *self_attention_,
                            detail::FurtherArguments<AttentionMasks>::of(*this));
  stream.add_feed_forward(*second_norm_, *widen_, *narrow_);
  return std::move(stream.x);
}

Variable TransformerEncoderLayer::operator()(const Variable& x, const AttentionMasks& masks) {
  return detail::FurtherArguments<AttentionMasks>::call(*this, x, masks);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t width, int64_t heads,
                                                 const TransformerOptions& options)
    : options_(checked_transformer_options("TransformerDecoderLayer", width, heads, options)) {
  const TransformerParts make{width, options};
  self_attention_ = &add_module("self_attn", make.attention(heads));
  cross_attention_ = &add_module("multihead_attn", make.attention(heads));
  widen_ = &add_module("linear1", make.widen());
  narrow_ = &add_module("linear2", make.narrow());
  first_norm_ = &add_module("norm1", make.norm());
  second_norm_ = &add_module("norm2", make.norm());
  third_norm_ = &add_module("norm3", make.norm());
}

Variable TransformerDecoderLayer::operator()(const Variable& target, const Variable& memory,
                                             const AttentionMasks& target_masks,
                                             const AttentionMasks& memory_masks) const {
  Variable output;
  run_as_part([&] {
    ResidualStream stream{detail::taken_to(device(), target), options_, is_training()};
    const Variable source = detail::taken_to(device(), memory);
    stream.add_self_attention(*first_norm_, *self_attention_, target_masks);
    stream.add(*second_norm_, [&](const Variable& h) {
      return (*cross_attention_)(h, source, source, memory_masks);
    });
    stream.add_feed_forward(*third_norm_, *widen_, *narrow_);
    output = std::move(stream.x);
  });
  return output;
}

}  // namespace reel::nn
