#include <reel/ops/attention.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include <reel/autograd/internal/mixing.h>
#include <reel/base/internal/option_checks.h>
#include <reel/kernels/attention.h>
#include <reel/kernels/formulas/masking.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/logic.h>
#include <reel/ops/matmul.h>
#include <reel/ops/reduce.h>
#include <reel/ops/softmax.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/shapes.h>
#include <reel/tensor/internal/shared_stream.h>
#include <reel/tensor/random.h>

namespace reel {
namespace detail {
namespace {

// [..., heads, length, width] as [..., groups, members, rows, width], with at least one axis in
// front.
Shape by_groups(const Shape& shape, int64_t groups, int64_t members) {
  const int64_t rows = shape[-3] / groups * shape[-2] / members;
  return extended(shape.rank() == 3 ? Shape{1} : leading(shape, 3),
                  {groups, members, rows, shape[-1]});
}

// Kernels take as many key heads as query heads. So each group of query heads gets an axis, along
// which its keys and values are stretched without a copy.
AttentionProblem with_groups_apart(AttentionProblem p) {
  constexpr int64_t kManyQueries = 16;
  const int64_t queries = p.q.shape()[-2];
  const int64_t groups = p.k.shape()[-3];
  // A few queries that all see alike, as in generating, are the rows of one head for each group,
  // which reads its keys once.
  const bool is_one_head = queries < kManyQueries && p.horizon.seen_by(0) == p.horizon.keys &&
                           (queries == 1 || !p.mask.defined() ||
                            p.mask.strides().last(3)[0] == queries * p.mask.strides().last(3)[1]);
  const int64_t members = is_one_head ? 1 : p.q.shape()[-3] / groups;
  // The fused kernels for halves take neither a fifth axis nor stretched keys. Beside the products
  // of many queries, a copy that lasts for the call is cheap.
  const bool is_repeated = is_half(p.q.dtype()) && queries >= kManyQueries;
  for (Tensor* x : {&p.k, &p.v}) {
    const Shape shape = x->shape();
    const Shape grouped = by_groups(shape, groups, 1);
    *x = x->reshape(grouped).expand(resized(grouped, -3, members));
    if (is_repeated) *x = x->reshape(resized(shape, -3, groups * members));
  }
  for (Tensor* x : {&p.q, &p.mask}) {
    if (x->defined() && !is_repeated) *x = x->reshape(by_groups(x->shape(), groups, members));
  }
  return p;
}

// The gradient of an input of that shape, from that of what `with_groups_apart` made of it.
Variable summed_over_groups(const Tensor& gradient, const Shape& shape) {
  if (gradient.numel() == shape.numel()) return gradient.reshape(shape);
  return sum(gradient.reshape(extended(leading(shape, 2), {-1, shape[-2], shape[-1]})), -3);
}

Variable repeated_heads(const Variable& x, int64_t times) {
  if (times == 1) return x;
  const Variable apart = unsqueeze(x, -3);
  return flatten(expand(apart, resized(apart.shape(), -3, times)), -4, -3);
}

// q, k and v have the same leading axes, except that q has `group` heads for each of theirs.
// Without a mask, a true boolean stands in for it.
struct Attention {
  static constexpr const char* name = "attention";
  double scale;
  Horizon horizon;
  bool has_mask;
  double dropout;
  uint64_t dropout_key;
  int64_t group;
  Tensor log_sums = {};

  AttentionProblem problem(const Tensor& q, const Tensor& k, const Tensor& v,
                           const Tensor& mask) const {
    const Tensor whole_mask =
        has_mask ? mask.expand(resized(q.shape(), -1, k.shape()[-2])) : Tensor();
    AttentionProblem as_given{q, k, v, whole_mask, scale, horizon, dropout, dropout_key};
    return group == 1 ? std::move(as_given) : with_groups_apart(std::move(as_given));
  }

  static bool is_empty(const Tensor& q, const Tensor& v) {
    return q.numel() == 0 || v.numel() == 0;
  }

  Attended attended(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) const {
    if (is_empty(q, v)) {
      const WithoutAutocast as_given;
      return {in_ops(widen(q), widen(k), widen(v), mask).value().to(q.dtype()), {}};
    }
    Attended made = attend(problem(q, k, v, mask));
    if (group > 1) made.result = made.result.reshape(resized(q.shape(), -1, v.shape()[-1]));
    return made;
  }

  Tensor forward(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
    Attended made = attended(q, k, v, mask);
    log_sums = std::move(made.log_sums);
    return std::move(made.result);
  }

  void save(SaveContext& tape) const {
    for (const int input : {0, 1, 2, 3}) tape.save_input(input);
    if (log_sums.defined()) tape.save_output();
  }

  void backward(BackwardContext& pass) const {
    if (is_recording() || pass.needs_grad(3) ||
        is_empty(pass.input_value(0), pass.input_value(2))) {
      return backward_in_ops(pass);
    }
    const AttentionProblem p =
        problem(pass.input_value(0), pass.input_value(1), pass.input_value(2), pass.input_value(3));
    const auto like_queries = [&](const Tensor& x) {
      return group == 1 ? x : x.reshape(resized(p.q.shape(), -1, x.shape()[-1]));
    };
    std::array gradients = attention_gradients(
        p, {log_sums.defined() ? like_queries(pass.output_value()) : Tensor(), log_sums},
        like_queries(pass.grad().value()));
    for (const int input : {0, 1, 2}) {
      if (!pass.needs_grad(input)) continue;
      Tensor gradient = std::move(gradients[input]);
      pass.send(input, group == 1 ? Variable(std::move(gradient))
                                  : summed_over_groups(gradient, pass.input_shape(input)));
    }
  }

  // Products would spread a NaN from where it is hidden, so they get none. One that did reach the
  // result goes back in there, and from there into the gradients.
  void backward_in_ops(BackwardContext& pass) const {
    const Tensor result =
        attended(pass.input_value(0), pass.input_value(1), pass.input_value(2), pass.input_value(3))
            .result;
    const Variable taint = widen(1 + muted(result * 0, pass.grad()));
    backward_through(pass, [&](const auto& x) {
      const auto finite = [&](int input) { return finite_part(widen(x[input])); };
      return cast(in_ops(finite(0), finite(1), finite(2), x[3]) * taint, result.dtype());
    });
  }

  Variable in_ops(const Variable& q, const Variable& k, const Variable& v,
                  const Variable& mask) const {
    Variable scores = matmul(q, transposed(repeated_heads(k, group))) * scale;
    const Shape shape = scores.shape();
    scores = is_floating(mask.dtype()) ? where(mask == -INFINITY, -INFINITY, scores + widen(mask))
                                       : where(mask, scores, -INFINITY);
    if (horizon.seen_by(0) < horizon.keys) {
      const Tensor everywhere = Tensor::ones({shape[-2], shape[-1]}, DType::boolean, q.device());
      scores = where(tril(everywhere, horizon.offset), scores, -INFINITY);
    }
    const Tensor is_blind = all(scores == -INFINITY, -1, true);
    Variable weights = where(is_blind, 0, softmax(where(is_blind, 0, scores), -1));
    if (dropout > 0) {
      const Tensor kept = surviving_weights(shape, dropout, dropout_key, q.device());
      weights = where(kept, weights / (dropout == 1 ? 1 : 1 - dropout), 0);
    }
    return matmul(weights, repeated_heads(v, group));
  }
};

Horizon horizon_of(const AttentionOptions& options, int64_t queries, int64_t keys) {
  if (!options.causal) {
    if (!options.query_offset) return {keys, keys};
    fail("attention: query_offset is {}, but every key is seen without causal; set that too",
         *options.query_offset);
  }
  if (!options.query_offset && queries != keys) {
    fail(
        "attention: causal got {} queries and {} keys; say where the queries are with "
        "query_offset: "
        "{} if they are the last ones, as after a cache, or 0 if they are the first",
        queries, keys, keys - queries);
  }
  return {keys, std::clamp(options.query_offset.value_or(0), -queries, keys)};
}

// How many of q's heads share each of k's and v's. It is 1 where broadcasting is to match them.
int64_t query_heads_per_key_head(const Shape& q, const Shape& k, const Shape& v) {
  const auto heads = [](const Shape& x) { return x.rank() < 3 ? 1 : x[-3]; };
  const int64_t shared = heads(k) == 1 ? heads(v) : heads(k);
  if (heads(q) == 1 || heads(q) == shared || (heads(v) != 1 && heads(v) != shared)) return 1;
  const bool has_axis_to_spare = std::max({q.rank(), k.rank(), v.rank()}) < kMaxRank;
  if (shared == 1 && (heads(q) == 0 || !has_axis_to_spare)) return 1;
  if (shared == 0 || shared > heads(q) || heads(q) % shared != 0 || !has_axis_to_spare) {
    fail(
        "attention: q is {}, k {} and v {}, with {} query heads and {} key heads; the second count "
        "must divide the first, in fewer than {} axes",
        q, k, v, heads(q), shared, kMaxRank);
  }
  return heads(q) / shared;
}

uint64_t new_dropout_key() {
  const auto draw = [](Generator& source) { return source.rand({}, DType::f64, Device::cpu()); };
  return std::bit_cast<uint64_t>(draw_apart(nullptr, draw).item());
}

}  // namespace
}  // namespace detail

Variable attention(const Variable& q, const Variable& k, const Variable& v,
                   const AttentionOptions& options) {
  using namespace detail;
  constexpr const char* kOp = Attention::name;
  require_floats(kOp, Precision::low, q, k, v);
  require_chance(kOp, "the dropout", options.dropout);
  if (std::min({q.shape().rank(), k.shape().rank(), v.shape().rank()}) < 2 ||
      q.shape()[-1] != k.shape()[-1] || k.shape()[-2] != v.shape()[-2]) {
    fail(
        "attention: q is {}, k {} and v {}; they must be [..., queries, D], [..., keys, D] and "
        "[..., keys, E]",
        q.shape(), k.shape(), v.shape());
  }
  const int64_t group = query_heads_per_key_head(q.shape(), k.shape(), v.shape());
  Shape of_groups = leading(q.shape(), 2);
  if (group > 1) of_groups[-1] /= group;
  of_groups =
      broadcast(broadcast(of_groups, leading(k.shape(), 2), kOp), leading(v.shape(), 2), kOp);
  const Shape batch = group > 1 ? resized(of_groups, -1, q.shape()[-3]) : of_groups;
  const auto prepared = [&](const Variable& x, const Shape& in_front) {
    const Shape shape = extended(in_front, {x.shape()[-2], x.shape()[-1]});
    return x.shape() == shape ? autocast(x) : expand(autocast(x), shape);
  };
  const Variable mask = or_filled(options.mask, {}, 1, DType::boolean, q.device());
  require_dense(kOp, mask, 3);
  if (is_floating(mask.dtype())) {
    require_floats("attention's mask", Precision::first, q, mask);
  } else if (mask.dtype() != DType::boolean) {
    fail(
        "attention: the mask is {} {}; it must be boolean, true where a query sees a key, so for 0 "
        "and 1 give mask != 0",
        mask.dtype(), mask.shape());
  }
  const Horizon horizon = horizon_of(options, q.shape()[-2], k.shape()[-2]);
  broadcast_strides(mask.value(), extended(batch, {q.shape()[-2], k.shape()[-2]}),
                    "attention's mask");
  const double scale = options.scale.value_or(1 / std::sqrt(std::max<double>(1, q.shape()[-1])));
  const uint64_t key = options.dropout == 0 ? 0 : new_dropout_key();
  return run_op(Attention{scale, horizon, options.mask.defined(), options.dropout, key, group},
                prepared(q, batch), prepared(k, of_groups), prepared(v, of_groups), mask);
}

}  // namespace reel
