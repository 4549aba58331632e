#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace ops_calls {

using namespace reel;

[[gnu::used]] inline void arithmetic(const Variable& x, const Variable& y, const Tensor& t) {
  yields<Variable>(x + y, x + 2, 2 + x, x - y, x - 2, 2 - x, -x, t + t, x - t);
  yields<Variable>(x * y, x * 2, 2 * x, x / y, x / 2, 2 / x, pow(x, y), pow(x, 2), pow(2, x));
  yields<Variable>(floor_divide(x, y), floor_divide(x, 2));
  yields<Variable>(minimum(x, y), minimum(x, 0), maximum(x, y), maximum(x, 0), clamp(x, 0, 1));
  yields<Variable>(abs(x), exp(x), log(x), sqrt(x), rsqrt(x), log1p(x), expm1(x), sin(x), cos(x));
  yields<Variable>(erf(x), erfc(x), tanh(x), sigmoid(x), relu(x), gelu(x), gelu_tanh(x), silu(x));
  yields<Variable>(leaky_relu(x), leaky_relu(x, 0.2), softplus(x), softplus(x, 2, 10));
  yields<Variable>(softmax(x, -1), log_softmax(x, -1));
}

[[gnu::used]] inline void formulas(const Variable& x, const Variable& y, const Tensor& t) {
  const auto gate = fuse([](auto a, auto b) { return silu(a) * b; });
  const auto cell = fuse([](auto f, auto c) { return std::tuple(f * c, tanh(c)); });
  yields<Variable>(gate(x, y), gate(t, x), gate(x, 2));
  yields<std::tuple<Variable, Variable>>(cell(x, y));
}

[[gnu::used]] inline void writes(const Variable& x, const Variable& y) {
  x += y;
  x += 2;
  x -= y;
  x -= 2;
  x *= y;
  x *= 2;
  x /= y;
  x /= 2;
  in_place::exp(x);
  in_place::tanh(x);
  in_place::sigmoid(x);
  in_place::relu(x);
  in_place::clamp(x, 0, 1);
  in_place::copy(x, y);
  in_place::fill(x, 0);
}

[[gnu::used]] inline void logic(const Variable& x, const Variable& y, const Tensor& mask) {
  yields<Tensor>(x == y, x == 0, 0 == x, x != y, x != 0, 0 != x);
  yields<Tensor>((x < y), (x < 0), (0 < x), x <= y, x <= 0, 0 <= x);
  yields<Tensor>((x > y), (x > 0), (0 > x), x >= y, x >= 0, 0 >= x);
  yields<Tensor>(isnan(x), isinf(x), isfinite(x), mask & x, mask | x, mask ^ x, ~mask);
  yields<Variable>(where(mask, x, y), where(mask, x, 0), where(mask, 0, y), where(mask, 1, 0));
  yields<Variable>(masked_fill(x, mask, 0), tril(x), tril(x, 1), triu(x), triu(x, 1));
}

[[gnu::used]] inline void reductions(const Variable& x, const std::vector<int>& listed) {
  const Axes axes{0, -1};
  yields<std::span<const int>>(Axes().list(), Axes(axes.list()).list());
  yields<Variable>(sum(x), sum(x, 1), sum(x, {0, 1}), sum(x, listed), sum(x, axes, true),
                   sum_to(x, {1}));
  yields<Variable>(mean(x), mean(x, 1, true), max(x), max(x, 1, true), min(x), min(x, 1, true));
  yields<Variable>(norm(x), norm(x, 1, true), vector_norm(x, 3), vector_norm(x, 3, 1, true));
  yields<Variable>(var(x), var(x, 1, true, 0), stddev(x), stddev(x, 1, true, 0));
  yields<Variable>(prod(x), prod(x, 1, true), logsumexp(x), logsumexp(x, 1, true), cumsum(x, 1));
  yields<Tensor>(argmax(x), argmax(x, 1, true), argmin(x), argmin(x, 1, true));
  yields<Tensor>(any(x), any(x, 1, true), all(x), all(x, 1, true));

  yields<Sorted>(sort(x), sort(x, 0, true), topk(x, 5), topk(x, 5, 0, false));
  const auto [values, indices] = sort(x);
  yields<Variable>(values, sort(x).values);
  yields<Tensor>(indices, sort(x).indices);
}

[[gnu::used]] inline void views_and_copies(const Variable& x) {
  yields<Variable>(reshape(x, {-1, 2}), transpose(x, 0, 1), permute(x, {1, 0}), expand(x, {4, -1}));
  yields<Variable>(slice(x, 0, 1, 3), slice(x, 0, 1, 9, 2), select(x, 0, -1));
  yields<Variable>(squeeze(x), squeeze(x, 0), unsqueeze(x, 0), flatten(x), flatten(x, 1, 2));
  yields<std::vector<Variable>>(unbind(x), unbind(x, 1), chunk(x, 2), chunk(x, 2, 1));
  yields<std::vector<Variable>>(split(x, 2), split(x, 2, 1), split(x, {1, 2}), split(x, {1, 2}, 1));
  yields<Variable>(clone(x), cast(x, DType::f16), to(x, Device::cpu()),
                   to(x, MemoryFormat::channels_last), to_dense(x));
}

[[gnu::used]] inline void indexing(const Variable& x, const Tensor& ids, const Variable& computed) {
  yields<Variable>(concat({x, x}), concat({x, x}, 1), stack({x, x}), stack({x, x}, 1),
                   flip(x, {0, 1}));
  yields<Variable>(index_select(x, 0, ids), gather(x, 0, ids), scatter_add(x, 0, ids, x));
  yields<Variable>(index_select(x, 0, computed), gather(x, 0, computed),
                   scatter_add(x, 0, computed, x));
  yields<Tensor>(one_hot(ids), one_hot(ids, 10), one_hot(computed), one_hot(computed, 10));
  yields<PadMode>(PadMode::reflect, PadMode::replicate, PadMode::circular);
  yields<Variable>(pad(x, {1, 1}),
                   pad(x, {1, 1}, PadOptions{.mode = PadMode::constant, .value = 1}));

  const EmbeddingOptions options{.sparse = true, .padding_id = 0};
  yields<Variable>(embedding(x, ids), embedding(x, ids, options), embedding(x, computed),
                   embedding(x, computed, options));
  const EmbeddingBagOptions of_bags{
      .mode = BagMode::sum, .sparse = true, .padding_id = 0, .weights = x};
  yields<Variable>(embedding_bag(x, ids), embedding_bag(x, ids, of_bags),
                   embedding_bag(x, ids, {.mode = BagMode::max}));
  yields<Variable>(embedding_bag(x, ids, ids), embedding_bag(x, ids, ids, {.mode = BagMode::mean}));
}

[[gnu::used]] inline void products(const Variable& x, const Variable& w, const Variable& b) {
  yields<Variable>(matmul(x, w), linear(x, w), linear(x, w, b));
  yields<Variable>(solve(w, b), inverse(w), cholesky(w), logdet(w));
  const AttentionOptions options{.causal = true, .mask = b, .dropout = 0.1, .scale = 1};
  yields<Variable>(attention(x, x, x, {.causal = true, .query_offset = 8}));
  yields<Variable>(attention(x, x, x), attention(x, x, x, options));
  const LstmState state{.h = x, .c = x};
  yields<LstmState>(lstm_cell(x, {}, w, w), lstm_cell(x, state, w, w, b));
  yields<Variable>(gru_cell(x, {}, w, w), gru_cell(x, x, w, w, b, b));
}

[[gnu::used]] inline void convolutions(const Variable& x, const Variable& w, const Variable& b) {
  const ConvOptions options{.stride = 2, .padding = {1, 0}, .dilation = 1, .groups = 2};
  yields<Variable>(conv1d(x, w), conv1d(x, w, b, options), conv2d(x, w), conv2d(x, w, b, options));
  const ConvTransposeOptions transposed{
      .stride = 2, .padding = 1, .output_padding = 1, .dilation = 1, .groups = 2};
  yields<Variable>(conv_transpose2d(x, w), conv_transpose2d(x, w, b, transposed));
  yields<Variable>(conv3d(x, w), conv3d(x, w, b, {.stride = {1, 2, 2}}));
  yields<Variable>(conv_transpose1d(x, w), conv_transpose1d(x, w, b, transposed),
                   conv_transpose3d(x, w), conv_transpose3d(x, w, b, transposed));
}

[[gnu::used]] inline void pools(const Variable& x) {
  const Size2d size{3, 1};
  yields<int64_t>(size.height, size.width);
  yields<bool>(size == kSideBySide);
  yields<std::string>(to_string(size));
  const MaxPoolOptions of_max{.stride = 2, .padding = 1, .dilation = 1, .ceil_mode = true};
  yields<Variable>(max_pool1d(x, 2), max_pool1d(x, 2, of_max), max_pool2d(x, 2),
                   max_pool2d(x, {3, 2}, of_max));
  const AvgPoolOptions of_avg{
      .stride = 2, .padding = 1, .ceil_mode = true, .count_include_pad = false};
  yields<Variable>(avg_pool1d(x, 2), avg_pool1d(x, 2, of_avg), avg_pool2d(x, 2),
                   avg_pool2d(x, {3, 2}, of_avg));
  yields<Variable>(adaptive_avg_pool1d(x, 1), adaptive_avg_pool2d(x, size),
                   adaptive_max_pool1d(x, 1), adaptive_max_pool2d(x, size));
  const Size3d box = SpatialSize{3, 1, 2};
  yields<int64_t>(box.depth);
  yields<int>(box.count());
  yields<Variable>(max_pool3d(x, 2), max_pool3d(x, box, of_max), avg_pool3d(x, 2),
                   avg_pool3d(x, box, of_avg), adaptive_avg_pool3d(x, box),
                   adaptive_max_pool3d(x, 1));
}

[[gnu::used]] inline void normalizations(const Variable& x, const Variable& w, const Variable& b) {
  yields<Variable>(layer_norm(x, w, b), layer_norm(x, w, b, 1e-6), layer_norm(x, {4}, w, b),
                   layer_norm(x, {4}, w, b, 1e-6));
  yields<Variable>(rms_norm(x, w), rms_norm(x, w, 1e-6), rms_norm(x, {4}, w),
                   rms_norm(x, {4}, w, 1e-6));
  yields<Variable>(group_norm(x, 2), group_norm(x, 2, w, b, 1e-6));
  const BatchNormOptions options{.training = true, .momentum = 0.2, .eps = 1e-6};
  yields<Variable>(batch_norm(x, x, x), batch_norm(x, x, x, w, b, options));
}

[[gnu::used]] inline void losses(const Variable& x, const Variable& y, const Tensor& labels) {
  const CrossEntropyOptions smooth{
      .weight = y, .ignore_index = 0, .reduction = Reduction::mean, .label_smoothing = 0.1};
  yields<Variable>(cross_entropy(x, labels), cross_entropy(x, labels, smooth), cross_entropy(x, y),
                   cross_entropy(x, y, smooth));
  const ClassLossOptions options{.weight = y, .ignore_index = 0, .reduction = Reduction::sum};
  yields<Variable>(nll_loss(x, labels), nll_loss(x, labels, options), nll_loss(x, y),
                   nll_loss(x, y, options));
  const BinaryLossOptions binary{.weight = y, .reduction = Reduction::none, .pos_weight = y};
  yields<Variable>(binary_cross_entropy_with_logits(x, y),
                   binary_cross_entropy_with_logits(x, y, binary));
  yields<Variable>(mse_loss(x, y), mse_loss(x, y, Reduction::sum), l1_loss(x, y),
                   l1_loss(x, y, Reduction::sum));
  yields<Variable>(huber_loss(x, y), huber_loss(x, y, Reduction::sum, 2));
  yields<Variable>(kl_div(x, y), kl_div(x, y, Reduction::batchmean, true));
}

[[gnu::used]] inline void sampling(const Variable& x, Generator& generator) {
  yields<Variable>(dropout(x), dropout(x, 0.1, true, &generator));
  yields<Tensor>(bernoulli(x), bernoulli(x, &generator));
  yields<Tensor>(multinomial(x, 1), multinomial(x, 1, true, &generator));
  yields<Tensor>(randint(0, 9, {2}), randint(0, 9, {2}, &generator));
}

[[gnu::used]] inline void derivatives(const FunctionOfOne& f, const DifferentiableFunction& g,
                                      const Variable& x, const std::vector<Variable>& xs) {
  const DerivativeOptions options{.create_graph = true};
  yields<Variable>(jacobian(relu, x), jacobian(f, x, options), hessian(f, x),
                   hessian(f, x, options));
  yields<Variable>(vjp(f, x, x), vjp(f, x, x, options), hvp(f, x, x), hvp(f, x, x, options));
  yields<Variable>(jvp(f, x, x), jvp(f, x, x, options), jvp(g, xs, xs), jvp(g, xs, xs, options));
  yields<std::vector<Variable>>(jacobian(g, xs), jacobian(g, xs, options), vjp(g, xs, x),
                                vjp(g, xs, x, options), hvp(g, xs, xs), hvp(g, xs, xs, options));
  yields<std::vector<std::vector<Variable>>>(hessian(g, xs), hessian(g, xs, options));
}

}  // namespace ops_calls
