#include <reel/nn/attention.h>

#include <reel/base/internal/option_checks.h>
#include <reel/kernels/formulas/masking.h>
#include <reel/nn/init.h>
#include <reel/nn/internal/unfilled_weight.h>
#include <reel/ops/attention.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/logic.h>
#include <reel/ops/matmul.h>

namespace reel::nn {
namespace {

using detail::fail;
constexpr const char* kName = "MultiheadAttention";

Variable as_offsets(const Variable& mask, DType dtype) {
  if (is_floating(mask.dtype())) return mask;
  if (mask.dtype() != DType::boolean) {
    fail(
        "{}: a mask is {} {}; it must be boolean, true where a key is hidden, so give mask == 0 if "
        "1 marks the keys to see, as tokenizers do, or mask != 0 if 1 marks those to hide",
        kName, mask.dtype(), mask.shape());
  }
  return where(mask, -INFINITY, Tensor::zeros({}, dtype, mask.device()));
}

bool is_same_variable(const Variable& a, const Variable& b) {
  return &detail::Access::impl(a) == &detail::Access::impl(b);
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads,
                                       const MultiheadOptions& options)
    : width_(width), heads_(heads), options_(options) {
  if (width < 1 || heads < 1 || width % heads != 0) {
    fail(
        "{}: got a width of {} and {} heads; both must be positive, and the heads divide the width",
        kName, width, heads);
  }
  detail::require_chance(kName, "the dropout", options.dropout);
  const auto add = [&](const char* name, int64_t rows, int64_t columns) {
    detail::require_positive(kName, "an input's width", columns);
    const auto draw = [rows, columns, dtype = options.dtype] {
      return init::xavier_uniform({rows, columns}, 1, dtype);
    };
    return add_parameter(name, detail::drawn_parameter({rows, columns}, options.dtype, draw));
  };
  const int64_t joint = Shape{3, width}.numel();
  if (options.kdim.value_or(width) == width && options.vdim.value_or(width) == width) {
    joint_weight_ = add("in_proj_weight", joint, width);
  } else {
    weights_ = {add("q_proj_weight", width, width),
                add("k_proj_weight", width, options.kdim.value_or(width)),
                add("v_proj_weight", width, options.vdim.value_or(width))};
  }
  if (options.bias) bias_ = add_parameter("in_proj_bias", Tensor::zeros({joint}, options.dtype));
  output_ = &add_module("out_proj", Linear(width, width, {options.bias, options.dtype}));
  if (options.bias) output_->bias().value().fill(0);
}

// `attention` does not mind a NaN in padding, but the gradients of the projections would get it.
std::array<Variable, 3> MultiheadAttention::without_padding(std::array<Variable, 3> inputs,
                                                            const Variable& mask) const {
  if (!mask.defined()) return inputs;
  Variable is_kept = as_offsets(detail::taken_to(device(), mask), DType::f32) != -INFINITY;
  if (mask.rank() == 2 && !options_.batch_first) is_kept = transpose(is_kept, 0, 1);
  const auto cleaned = [&](const Variable& x) {
    return detail::muted(detail::taken_to(device(), x), cast(unsqueeze(is_kept, -1), x.dtype()));
  };
  const auto& [query, key, value] = inputs;
  const Variable keys = cleaned(key);
  return {is_same_variable(query, key) ? keys : query, keys,
          is_same_variable(value, key) ? keys : cleaned(value)};
}

std::array<Variable, 3> MultiheadAttention::project(const std::array<Variable, 3>& inputs) const {
  const bool is_one_product = joint_weight_.defined() && is_same_variable(inputs[0], inputs[1]) &&
                              is_same_variable(inputs[0], inputs[2]);
  const Variable all = is_one_product
                           ? linear(detail::taken_to(device(), inputs[0]), joint_weight_, bias_)
                           : Variable();
  std::array<Variable, 3> projected;
  for (int64_t i = 0; i < 3; ++i) {
    const auto third = [&](const Variable& whole, int axis) {
      return whole.defined() ? slice(whole, axis, i * width_, (i + 1) * width_) : whole;
    };
    projected[i] = is_one_product
                       ? third(all, -1)
                       : linear(detail::taken_to(device(), inputs[i]),
                                joint_weight_.defined() ? third(joint_weight_, 0) : weights_[i],
                                third(bias_, 0));
  }
  return projected;
}

Variable MultiheadAttention::joint_mask(const AttentionMasks& masks, const Shape& of_scores,
                                        bool is_batched, DType dtype) const {
  const int64_t batch = of_scores[0];
  const int64_t keys = of_scores[3];
  Variable joint;
  if (const Variable& mask = detail::taken_to(device(), masks.attn_mask); mask.defined()) {
    const Shape shared = of_scores.part(2, 4);
    const Shape each{batch * heads_, shared[0], keys};
    if (mask.shape() != shared && mask.shape() != each) {
      fail("{}: attn_mask is {}; it must be {} or {}", kName, mask.shape(), shared, each);
    }
    joint = as_offsets(mask.shape() == shared ? mask : reshape(mask, of_scores), dtype);
  }
  if (const Variable& mask = detail::taken_to(device(), masks.key_padding_mask); mask.defined()) {
    const Shape wanted = is_batched ? Shape{batch, keys} : Shape{keys};
    if (mask.shape() != wanted)
      fail("{}: key_padding_mask is {}; it must be {}", kName, mask.shape(), wanted);
    const Variable offsets = as_offsets(reshape(mask, {batch, 1, 1, keys}), dtype);
    joint = joint.defined() ? joint + offsets : offsets;
  }
  return joint;
}

Variable MultiheadAttention::operator()(const Variable& query, const Variable& key,
                                        const Variable& value, const AttentionMasks& masks) const {
  Variable output;
  run_as_part([&] { output = attend(query, key, value, masks); });
  return output;
}

Variable MultiheadAttention::attend(const Variable& query, const Variable& key,
                                    const Variable& value, const AttentionMasks& masks) const {
  detail::require_floats(kName, Precision::low, query, key, value);
  const int rank = query.shape().rank();
  const int batch_axis = options_.batch_first ? 0 : 1;
  if (rank < 2 || rank > 3 || key.shape().rank() != rank || value.shape().rank() != rank ||
      key.shape().part(0, rank - 1) != value.shape().part(0, rank - 1) ||
      (rank == 3 && key.shape()[batch_axis] != query.shape()[batch_axis]) ||
      query.shape()[-1] != width_ || key.shape()[-1] != options_.kdim.value_or(width_) ||
      value.shape()[-1] != options_.vdim.value_or(width_)) {
    fail(
        "{}: the query is {}, the key {} and the value {}; they must be [{}, width] with widths "
        "{}, {} and {}, and the last two equally long",
        kName, query.shape(), key.shape(), value.shape(),
        options_.batch_first ? "N, length" : "length, N", width_, options_.kdim.value_or(width_),
        options_.vdim.value_or(width_));
  }
  const int length_axis = rank == 2 ? 0 : 1 - batch_axis;
  const Shape of_scores{rank == 2 ? 1 : query.shape()[batch_axis], heads_,
                        query.shape()[length_axis], key.shape()[length_axis]};
  const Variable mask = joint_mask(masks, of_scores, rank == 3, query.dtype());
  std::array heads = project(without_padding({query, key, value}, masks.key_padding_mask));
  for (Variable& x : heads) {
    if (rank == 2) x = unsqueeze(x, batch_axis);
    x = permute(reshape(x, {x.shape()[0], x.shape()[1], heads_, width_ / heads_}),
                {batch_axis, 2, 1 - batch_axis, 3});
  }
  const Variable mixed = attention(heads[0], heads[1], heads[2],
                                   {.causal = masks.causal,
                                    .mask = mask,
                                    .dropout = is_training() ? options_.dropout : 0,
                                    .query_offset = masks.query_offset});
  return (*output_)(reshape(
      permute(mixed, options_.batch_first ? Axes{0, 2, 1, 3} : Axes{2, 0, 1, 3}), query.shape()));
}

}  // namespace reel::nn
