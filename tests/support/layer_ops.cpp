#include "support/op_table.h"

namespace reel::test {
namespace {

// 0.5, 1, 1.5 and so on.
Tensor ramp(int64_t count, DType dtype) { return (iota({count}) * 0.5 + 0.5).value().to(dtype); }
Tensor class_weights(const Variable& logits) { return ramp(logits.shape()[1], logits.dtype()); }

Variable both_states(const LstmState& state) { return concat({state.h, state.c}, -1); }

// Query 1 sees no key.
Tensor seen_keys() { return tensor({1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0}, {3, 4}, DType::boolean); }

Variable in_eval_mode(const Variables& x) {
  const Tensor running = ramp(3, x[1].dtype()).to(x[1].device());
  return batch_norm(x[0], running, running, x[1], x[2]);
}

Variable with_binary_weights(const Variables& x) {
  const Tensor weights = ramp(3, x[0].dtype());
  return binary_cross_entropy_with_logits(x[0], x[1], {.weight = weights, .pos_weight = weights});
}

}  // namespace

std::vector<OpRow> layer_ops() {
  const std::vector<Shapes> images{{{2, 1, 5, 4}}, {{2, 4, 6}}, {{0, 2, 4, 4}}};
  const std::vector<Shapes> signals{{{2, 2, 7}}, {{2, 6}}};
  const std::vector<Shapes> channels{
      {{3, 3, 2}, {3}, {3}}, {{5, 3}, {3}, {3}}, {{0, 3, 2}, {3}, {3}}};
  const std::vector<Shapes> logits{{{5, 4}}, {{2, 3, 2}}, {{0, 3}}};
  const std::vector<Shapes> pairs{{{2, 3}, {2, 3}}, {{19}, {19}}, {{}, {}}, {{0}, {0}}};
  const std::vector<Shapes> heads{{{2, 1, 3, 2}, {2, 1, 4, 2}, {2, 1, 4, 3}},
                                  {{2, 3, 2}, {1, 4, 2}, {4, 1}},
                                  {{0, 3, 2}, {0, 4, 2}, {0, 4, 2}}};
  constexpr Domain kAny = Domain::any;
  return {
      {"conv2d",
       OP(conv2d(x[0], x[1], x[2], {.padding = 1})),
       {{{2, 2, 3, 3}, {2, 2, 3, 2}, {2}},
        {{1, 2, 4}, {3, 1, 1, 1}, {3}},
        {{0, 1, 2, 2}, {1, 1, 2, 2}, {1}}}},
      {"conv2d_everything",
       OP(conv2d(x[0], x[1], {},
                 {.stride = {2, 3}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2})),
       {{{1, 2, 4, 5}, {4, 1, 2, 2}}}},
      {"conv1d",
       OP(conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 2, .dilation = 2})),
       {{{2, 2, 6}, {2, 2, 3}, {2}}, {{1, 5}, {2, 1, 2}, {2}}}},
      {"conv_transpose2d",
       OP(conv_transpose2d(x[0], x[1], x[2])),
       {{{2, 2, 2, 3}, {2, 1, 2, 2}, {1}}, {{1, 2, 2}, {1, 2, 3, 1}, {2}}}},
      {"conv_transpose2d_everything",
       OP(conv_transpose2d(
           x[0], x[1], {},
           {.stride = {2, 1}, .padding = 1, .output_padding = 1, .dilation = {1, 2}, .groups = 2})),
       {{{1, 2, 2, 3}, {2, 2, 3, 2}}}},

      {"max_pool2d", OP(max_pool2d(x[0], 2)), images},
      {"max_pool2d_everything",
       OP(max_pool2d(x[0], {3, 2},
                     {.stride = 2, .padding = 1, .dilation = {1, 2}, .ceil_mode = true})),
       images},
      {"max_pool1d", OP(max_pool1d(x[0], 3, {.stride = 2, .padding = 1})), signals},
      {"avg_pool2d", OP(avg_pool2d(x[0], 2)), images},
      {"avg_pool2d_padded", OP(avg_pool2d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true})),
       images},
      {"avg_pool2d_inside",
       OP(avg_pool2d(x[0], {3, 2}, {.stride = {1, 2}, .padding = 1, .count_include_pad = false})),
       images},
      {"avg_pool1d", OP(avg_pool1d(x[0], 3, {.ceil_mode = true})), signals},
      {"adaptive_avg_pool2d", OP(adaptive_avg_pool2d(x[0], {3, 5})), images},
      {"adaptive_max_pool2d", OP(adaptive_max_pool2d(x[0], {3, 5})), images},
      {"adaptive_avg_pool1d", OP(adaptive_avg_pool1d(x[0], 4)), signals},
      {"adaptive_max_pool1d", OP(adaptive_max_pool1d(x[0], 1)), signals},

      {"layer_norm",
       OP(layer_norm(x[0], x[1], x[2])),
       {{{2, 5}, {5}, {5}}, {{2, 2, 3}, {2, 3}, {2, 3}}, {{0, 3}, {3}, {3}}},
       kAny,
       1},
      {"layer_norm_plain", OP(layer_norm(x[0], {}, {}, 0.125)), {{{2, 19}}, {{3}}}},
      {"rms_norm",
       OP(rms_norm(x[0], x[1], 0.125)),
       {{{2, 5}, {5}}, {{2, 2, 3}, {2, 3}}, {{0, 3}, {3}}},
       kAny,
       1},
      {"group_norm",
       OP(group_norm(x[0], 2, x[1], x[2])),
       {{{2, 4, 3}, {4}, {4}}, {{1, 2, 2, 3}, {2}, {2}}, {{2, 8}, {8}, {8}}, {{0, 2, 3}, {2}, {2}}},
       kAny,
       1},
      {"batch_norm", OP(batch_norm(x[0], {}, {}, x[1], x[2], {.training = true, .eps = 0.125})),
       channels, kAny, 1},
      {"batch_norm_eval", in_eval_mode, channels, kAny, 1},

      {"lstm_cell",
       OP(both_states(lstm_cell(x[0], {x[4], x[5]}, x[1], x[2], x[3]))),
       {{{2, 1}, {8, 1}, {8, 2}, {8}, {2, 2}, {2, 2}},
        {{2}, {4, 2}, {4, 1}, {4}, {1}, {1}},
        {{0, 1}, {4, 1}, {4, 1}, {4}, {0, 1}, {0, 1}}},
       kAny,
       3},
      {"gru_cell",
       OP(gru_cell(x[0], x[5], x[1], x[2], x[3], x[4])),
       {{{2, 1}, {6, 1}, {6, 2}, {6}, {6}, {2, 2}},
        {{2}, {3, 2}, {3, 1}, {3}, {3}, {1}},
        {{0, 1}, {3, 1}, {3, 1}, {3}, {3}, {0, 1}}},
       kAny,
       3},
      {"attention", OP(attention(x[0], x[1], x[2])), heads, kAny, 3},
      {"attention_causal",
       OP(attention(x[0], x[1], x[2], {.causal = true, .scale = 0.5, .query_offset = 0})), heads},
      {"attention_masked", OP(attention(x[0], x[1], x[2], {.mask = seen_keys().to(x[0].device())})),
       heads},
      {"attention_biased",
       OP(attention(x[0], x[1], x[2], {.mask = x[3]})),
       {{{2, 3, 2}, {2, 4, 2}, {2, 4, 1}, {3, 4}}}},

      {"cross_entropy_weighted",
       OP(cross_entropy(x[0], labels_for(x[0]),
                        {.weight = class_weights(x[0]), .ignore_index = 3})),
       logits},
      {"cross_entropy_each",
       OP(cross_entropy(x[0], labels_for(x[0]), {.ignore_index = 1, .reduction = Reduction::none})),
       logits},
      {"cross_entropy_smoothed",
       OP(cross_entropy(
           x[0], labels_for(x[0]),
           {.weight = class_weights(x[0]), .ignore_index = 3, .label_smoothing = 0.25})),
       logits},
      {"cross_entropy_sum",
       OP(cross_entropy(x[0], labels_for(x[0]), {.reduction = Reduction::sum})), logits},
      {"cross_entropy_soft",
       OP(cross_entropy(x[0], x[1], {.weight = ramp(3, DType::f32), .label_smoothing = 0.25})),
       {{{2, 3}, {2, 3}}, {{2, 3, 2}, {2, 3, 2}}},
       Domain::positive},
      {"nll_loss",
       OP(nll_loss(x[0], labels_for(x[0]), {.weight = class_weights(x[0]), .ignore_index = 3})),
       logits},
      {"binary_loss",
       OP(binary_cross_entropy_with_logits(x[0], x[1], {.reduction = Reduction::none})), pairs},
      {"binary_loss_weighted", with_binary_weights, {{{2, 3}, {2, 3}}}},
      {"mse_loss_sum", OP(mse_loss(x[0], x[1], Reduction::sum)), pairs},
      {"l1_loss", OP(l1_loss(x[0], x[1], Reduction::none)), pairs},
      {"huber_loss", OP(huber_loss(x[0], x[1], Reduction::none, 1.5)), pairs},
      {"kl_div", OP(kl_div(x[0], x[1], Reduction::batchmean)), pairs, Domain::positive},
      {"kl_div_of_logs", OP(kl_div(x[0], x[1], Reduction::none, true)), pairs},
  };
}

}  // namespace reel::test
