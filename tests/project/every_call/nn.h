#pragma once

#include <reel/reel.h>

#include <ostream>

#include "yields.h"

namespace nn_calls {

using namespace reel;

struct OwnModule : nn::Module {
  Variable gain = add_parameter("gain", Tensor::ones({4}));
  Variable tied = add_parameter("tied", gain);
  Variable kept = add_buffer("kept", Tensor::ones({4}));
  Variable dropped = add_buffer("dropped", Tensor::ones({4}), false);
  nn::Linear& hidden = add_module("hidden", nn::Linear(4, 4));
  int64_t calls = 0;

 protected:
  void list_own_state(State& state) override { state.add("calls", calls); }
};

struct OwnLayer : nn::Layer {
  Variable forward(const Variable& x) override { return x; }
};

struct OwnWeightedLayer : nn::WeightedLayer {
  OwnWeightedLayer() { start_uniform({4, 4}, true, 4, DType::f32); }
  explicit OwnWeightedLayer(const Tensor& initial) {
    set_weight(initial);
    set_bias(initial);
  }
  Variable forward(const Variable& x) override { return x * weight() + bias(); }
};

[[gnu::used]] inline void modules(State& state, std::ostream& out) {
  OwnModule made;
  OwnModule model = std::move(made);
  yields<std::vector<nn::NamedParameter>>(model.named_parameters(), model.named_buffers());
  const nn::NamedParameter first = model.named_parameters()[0];
  out << first.name << first.value << model << nn::to_string(model);
  yields<std::vector<Variable>>(model.parameters(), model.buffers());
  yields<OwnModule>(nn::deep_copy(model));
  model.to(DType::bf16);
  model.to(MemoryFormat::channels_last);
  model.clear_grad();
  model.train();
  model.train(false);
  model.eval();
  model.freeze();
  model.freeze(false);
  model.to(model.device());
  yields<bool>(model.is_training());
  const nn::StateDict values = model.state_dict();
  yields<LoadReport>(model.load_state_dict(values),
                     model.load_state_dict(values, nn::StateDictOptions{.strict = false}));
  model.list_state(state);
}

[[gnu::used]] inline void layers(const Variable& x) {
  OwnLayer layer;
  layer = OwnLayer();
  yields<Variable>(layer(x), layer.forward(x), OwnWeightedLayer()(x),
                   OwnWeightedLayer(x.value())(x));
  yields<HookHandle>(layer.register_forward_pre_hook([](const Variable& in) { return in * 2; }));
  yields<HookHandle>(layer.register_forward_hook(
      [](const Variable& in, const Variable& out) { return in + out; }));
  layer.register_forward_pre_hook([](const Variable& /*in*/) {});
  layer.register_forward_hook([](const Variable& /*in*/, const Variable& /*out*/) {});
}

[[gnu::used]] inline void containers(const Variable& x) {
  static_assert(nn::LayerLike<nn::Linear>);
  nn::Sequential model(nn::Linear(4, 4), relu, [](const Variable& in) { return in * 2; });
  model.append(nn::Sequential());
  model.append(gelu);
  model.append<nn::Linear>(4, 4);
  model.replace(1, nn::Linear(4, 4));
  model.replace(1, relu);
  yields<Variable>(model(x), model[0](x));

  nn::ModuleList<nn::Linear> list(3, 4, 4);
  yields<nn::Linear>(list.append(nn::Linear(4, 4)), list.append<nn::Linear>(4, 4), list[0]);
  for (nn::Linear& part : list) part(x);
  yields<bool>(list.begin() == list.end());
  yields<size_t>(model.size(), list.size(), nn::ModuleList<nn::Linear>().size());
}

/// Each can be moved, as `add_module` does, and called.
template <std::derived_from<nn::Layer>... Layers>
  requires(std::move_constructible<Layers> && ...)
void call(const Variable& x, Layers... each) {
  yields<Variable>(each(x)...);
}

[[gnu::used]] inline void without_parameters(const Variable& x) {
  call(x, nn::ReLU(), nn::Sigmoid(), nn::Tanh(), nn::GELU(), nn::GELUTanh(), nn::SiLU(),
       nn::Identity());
  call(x, nn::LeakyReLU(), nn::LeakyReLU(0.2), nn::Softplus(), nn::Softplus(2, 10));
  call(x, nn::Softmax(-1), nn::LogSoftmax(-1), nn::Activation<erf>(), nn::AlongAxis<cumsum>(1));
  call(x, nn::Flatten(), nn::Flatten(0, 1), nn::Dropout(), nn::Dropout(0.1));
  call(x, nn::MaxPool1d(2), nn::MaxPool1d(2, {.stride = 1}), nn::MaxPool2d(2),
       nn::MaxPool2d({3, 2}, {.stride = 1}));
  call(x, nn::AvgPool1d(2), nn::AvgPool1d(2, {.stride = 1}), nn::AvgPool2d(2),
       nn::AvgPool2d({3, 2}, {.stride = 1}));
  call(x, nn::AdaptiveMaxPool1d(1), nn::AdaptiveMaxPool2d(1), nn::AdaptiveAvgPool1d(1),
       nn::AdaptiveAvgPool2d(Size2d{2, 1}));
  call(x, nn::MaxPool3d(2), nn::AvgPool3d({1, 2, 2}, {.stride = 1}), nn::AdaptiveMaxPool3d(1),
       nn::AdaptiveAvgPool3d(Size3d{2, 1, 1}));
  call(x, nn::SlidingPool<Size2d, MaxPoolOptions, max_pool2d>(2),
       nn::AdaptivePool<Size2d, adaptive_avg_pool2d>(1));
}

[[gnu::used]] inline void with_weights(const Variable& x) {
  const nn::LinearOptions options{.bias = false, .dtype = DType::f64};
  call(x, nn::Linear(4, 4), nn::Linear(4, 4, options), nn::Linear(x));
  const nn::EmbeddingLayerOptions of_table{.sparse = true, .padding_id = 0, .dtype = DType::f64};
  call(x, nn::Embedding(9, 4), nn::Embedding(9, 4, of_table));
  const nn::ConvLayerOptions of_conv{
      .stride = 2, .padding = 1, .dilation = 1, .groups = 2, .bias = false, .dtype = DType::f64};
  call(x, nn::Conv1d(4, 4, 3), nn::Conv1d(4, 4, 3, of_conv), nn::Conv2d(4, 4, 3),
       nn::Conv2d(4, 4, {3, 1}, of_conv));
  call(x, nn::Conv3d(4, 4, 3), nn::Conv3d(4, 4, {3, 1, 2}, of_conv), nn::ConvTranspose1d(4, 4, 3),
       nn::ConvTranspose3d(4, 4, {3, 1, 2}, {.stride = 2}));
  const nn::ConvTransposeLayerOptions transposed{.stride = 2,
                                                 .padding = 1,
                                                 .output_padding = 1,
                                                 .dilation = 1,
                                                 .groups = 2,
                                                 .bias = false,
                                                 .dtype = DType::f64};
  call(x, nn::ConvTranspose2d(4, 4, 3), nn::ConvTranspose2d(4, 4, {3, 1}, transposed));
}

[[gnu::used]] inline void normalizations(const Variable& x) {
  const nn::NormOptions options{.eps = 1e-6, .affine = true, .bias = false, .dtype = DType::f64};
  call(x, nn::LayerNorm(4), nn::LayerNorm({4, 4}), nn::LayerNorm(x.shape()));
  call(x, nn::LayerNorm(4, options), nn::LayerNorm({4}, options),
       nn::LayerNorm(x.shape(), options));
  call(x, nn::GroupNorm(2, 4), nn::GroupNorm(2, 4, options));
  const nn::RMSNormOptions of_rms{.eps = 1e-6, .affine = false, .dtype = DType::f64};
  call(x, nn::RMSNorm(4), nn::RMSNorm({4, 4}), nn::RMSNorm(x.shape()));
  call(x, nn::RMSNorm(4, of_rms), nn::RMSNorm({4}, of_rms), nn::RMSNorm(x.shape(), of_rms));
  const nn::BatchNormLayerOptions of_batch{.eps = 1e-6,
                                           .momentum = std::nullopt,
                                           .affine = false,
                                           .track_running_stats = true,
                                           .dtype = DType::f64};
  call(x, nn::BatchNorm1d(4), nn::BatchNorm2d(4, of_batch), nn::BatchNorm3d(4));
  const nn::BatchNorm batch(4);
  const nn::Normalization& any = batch;
  yields<Variable>(batch.running_mean(), batch.running_var(), any.weight(), any.bias());
}

[[gnu::used]] inline void sequences(const Variable& x, const LstmState& start) {
  const nn::CellOptions of_cell{.bias = false, .dtype = DType::f64};
  yields<LstmState>(nn::LSTMCell(4, 8)(x), nn::LSTMCell(4, 8, of_cell)(x, start));
  yields<Variable>(nn::GRUCell(4, 8)(x), nn::GRUCell(4, 8, of_cell)(x, x));

  const nn::RecurrentOptions options{.num_layers = 2,
                                     .bias = false,
                                     .batch_first = true,
                                     .dropout = 0.1,
                                     .bidirectional = true,
                                     .dtype = DType::f64};
  static_assert(std::derived_from<nn::LSTM, nn::Recurrent>);
  const auto [output, state] = nn::LSTM(4, 8)(x);
  const nn::RecurrentStack::Result<Variable> result = nn::GRU(4, 8, options)(x, x);
  yields<Variable>(output, result.output, result.state, nn::GRU(4, 8)(x).state);
  yields<LstmState>(state, nn::LSTM(4, 8, options)(x, start).state);

  const nn::MultiheadOptions of_heads{.dropout = 0.1,
                                      .bias = false,
                                      .kdim = 4,
                                      .vdim = 4,
                                      .batch_first = true,
                                      .dtype = DType::f64};
  const nn::AttentionMasks masks{
      .key_padding_mask = x, .attn_mask = x, .causal = true, .query_offset = 8};
  yields<Variable>(nn::MultiheadAttention(8, 2)(x, x, x),
                   nn::MultiheadAttention(8, 2, of_heads)(x, x, x, masks));
}

[[gnu::used]] inline void single_samples(nn::Embedding& table, const Tensor& ids) {
  nn::PerSampleGradients samples(table, nn::PerSampleOptions{.checks_samples_apart = false});
  yields<Variable>(samples.compute([&] { return sum(table(ids), 1); }));
  yields<Tensor>(samples.of(table.weight()), samples.norms());
  Generator generator(1);
  const nn::SampleClipOptions options{
      .max_norm = 1, .noise_multiplier = 1.1, .batch_size = 64, .generator = &generator};
  samples.backward_clipped();
  samples.backward_clipped(options);
  yields<std::optional<int64_t>>(table.padding_id());
}

[[gnu::used]] inline void initial_values(const Shape& shape) {
  using namespace nn::init;
  constexpr DType f64 = DType::f64;
  yields<Tensor>(uniform(shape, -1, 1), uniform(shape, -1, 1, f64), normal(shape, 0, 1),
                 normal(shape, 0, 1, f64));
  yields<Tensor>(xavier_uniform(shape), xavier_uniform(shape, kReluGain, f64), xavier_normal(shape),
                 xavier_normal(shape, 2, f64));
  yields<Tensor>(kaiming_uniform(shape), kaiming_uniform(shape, 1, f64), kaiming_normal(shape),
                 kaiming_normal(shape, 1, f64));
}

}  // namespace nn_calls
