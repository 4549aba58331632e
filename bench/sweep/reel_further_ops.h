#pragma once

// The ops in Reel that only the sweep times, by topic. libtorch_further_ops.h is the twin.

#include <tuple>

#include "made_once.h"
#include "reel_ops.h"

namespace in_reel {

using Ops = std::map<std::string, Op>;

inline Ops indexing_ops(const bench::Case& with) {
  const int64_t rows = with.inputs[0].shape[0];
  const int64_t columns = with.inputs[0].shape.back();
  const int64_t count = with("picks");
  const auto picks = bench::made_once([=] { return labels({count}, rows); });
  const auto pairs = bench::made_once([=] { return labels({count}, columns); });
  const auto spread = bench::made_once([=] { return labels({rows, count}, columns); });
  const auto mask = bench::made_once([=] { return Variable(filled({rows, columns}, 7)) > 0; });
  const auto put = [=](bool accumulate) -> Op {
    return [=](const List& x) {
      Variable copy = clone(x[0]);
      copy.index_put({picks()}, x[1], accumulate);
      return copy;
    };
  };
  const auto reduced = [=](ScatterMode mode) -> Op {
    return [=](const List& x) { return scatter_reduce(x[0], 1, spread(), x[1], mode); };
  };
  return {
      {"index_slices",
       [](const List& x) { return x[0].index({Slice{1, -1}, newaxis, Slice{.step = 2}}); }},
      {"index_rows", [=](const List& x) { return x[0].index({picks()}); }},
      {"index_pairs", [=](const List& x) { return x[0].index({picks(), pairs()}); }},
      {"index_mask", [=](const List& x) { return x[0].index({mask()}); }},
      {"index_put", put(false)},
      {"index_accumulate", put(true)},
      {"index_add", [=](const List& x) { return index_add(x[0], 0, picks(), x[1]); }},
      {"masked_select", [=](const List& x) { return masked_select(x[0], mask()); }},
      {"masked_scatter", [=](const List& x) { return masked_scatter(x[0], mask(), x[1]); }},
      {"scatter", [=](const List& x) { return scatter(x[0], 1, spread(), x[1]); }},
      {"scatter_add", [=](const List& x) { return scatter_add(x[0], 1, spread(), x[1]); }},
      {"scatter_max", reduced(ScatterMode::max)},
      {"scatter_mean", reduced(ScatterMode::mean)},
      {"scatter_prod", reduced(ScatterMode::prod)},
      {"nonzero", [=](const List&) { return nonzero(mask()); }},
  };
}

inline Ops search_ops(const bench::Case& with) {
  const int64_t count = with.inputs[0].shape[0];
  const int64_t bins = with("bins");
  const auto ids =
      bench::made_once([=] { return Tensor::from(bench::zipf_ids(count, bins, 1), {count}); });
  const auto bounds = bench::made_once([=] { return linspace(-1, 1, bins); });
  return {
      {"searchsorted", [=](const List& x) { return searchsorted(bounds(), x[0]); }},
      {"unique", [=](const List&) { return unique(ids()).inverse; }},
      {"bincount", [=](const List&) { return bincount(ids()); }},
      {"histc", [=](const List& x) { return histc(x[0], bins); }},
  };
}

inline Ops shape_ops(const bench::Case& with) {
  const int axis = with("axis", -1);
  const int64_t times = with("times");
  const int64_t kernel = with("kernel");
  const int64_t stride = with("stride", 1);
  const int64_t padding = with("padding");
  const int64_t rows = with.inputs[0].shape[0];
  const auto counts = bench::made_once([=] { return labels({rows}, 5); });
  return {
      {"repeat", [=](const List& x) { return repeat(x[0], {times, 1, 1}); }},
      {"tile", [=](const List& x) { return tile(x[0], {times, times}); }},
      {"repeat_interleave", [=](const List& x) { return repeat_interleave(x[0], times, axis); }},
      {"repeat_counts", [=](const List& x) { return repeat_interleave(x[0], counts(), 0); }},
      {"roll", [=](const List& x) { return roll(x[0], 3, axis); }},
      {"meshgrid", [](const List& x) { return stack(meshgrid(x)); }},
      {"windows", [=](const List& x) { return unfold(x[0], axis, kernel, stride); }},
      {"patches", [=](const List& x) { return unfold(x[0], kernel, {stride, padding}); }},
      {"pixel_shuffle", [=](const List& x) { return pixel_shuffle(x[0], times); }},
      {"pixel_unshuffle", [=](const List& x) { return pixel_unshuffle(x[0], times); }},
      {"pad_reflect",
       [=](const List& x) {
         return pad(x[0], {padding, padding, padding, padding}, {PadMode::reflect});
       }},
      {"diagonal", [](const List& x) { return diagonal(x[0], 0, -2, -1); }},
      {"diag_embed", [](const List& x) { return diag_embed(x[0]); }},
      {"diag", [](const List& x) { return diag(x[0]); }},
      {"eye", [=](const List&) { return eye(rows); }},
      {"full_like", [](const List& x) { return full_like(x[0], 2); }},
  };
}

inline Ops row_ops(const bench::Case& with) {
  const int axis = with("axis", -1);
  const int64_t k = with("k");
  return {
      {"diff", [=](const List& x) { return diff(x[0], 1, axis); }},
      {"cumprod", [=](const List& x) { return cumprod(x[0], axis); }},
      {"cummax", [=](const List& x) { return cummax(x[0], axis).values; }},
      {"cummin", [=](const List& x) { return cummin(x[0], axis).values; }},
      {"median", [=](const List& x) { return median(x[0], axis).values; }},
      {"median_of_all", [](const List& x) { return median(x[0]); }},
      {"topk", [=](const List& x) { return topk(x[0], k, axis).values; }},
  };
}

inline Ops math_ops() {
  return {
      {"floor", [](const List& x) { return floor(x[0]); }},
      {"ceil", [](const List& x) { return ceil(x[0]); }},
      {"round", [](const List& x) { return round(x[0]); }},
      {"sign", [](const List& x) { return sign(x[0]); }},
      {"lgamma", [](const List& x) { return lgamma(x[0]); }},
      {"digamma", [](const List& x) { return digamma(x[0]); }},
      {"nan_to_num", [](const List& x) { return nan_to_num(x[0]); }},
      {"elu", [](const List& x) { return elu(x[0]); }},
      {"relu6", [](const List& x) { return relu6(x[0]); }},
      {"hardswish", [](const List& x) { return hardswish(x[0]); }},
      {"logsigmoid", [](const List& x) { return logsigmoid(x[0]); }},
      {"glu", [](const List& x) { return glu(x[0]); }},
      {"prelu", [](const List& x) { return prelu(x[0], x[1]); }},
      {"remainder", [](const List& x) { return remainder(x[0], x[1]); }},
      {"atan2", [](const List& x) { return atan2(x[0], x[1]); }},
      {"binary_cross_entropy", [](const List& x) { return binary_cross_entropy(x[0], x[1]); }},
      {"cosine_similarity", [](const List& x) { return cosine_similarity(x[0], x[1]); }},
      {"cdist", [](const List& x) { return cdist(x[0], x[1]); }},
      {"cdist_1", [](const List& x) { return cdist(x[0], x[1], 1); }},
      {"lerp", [](const List& x) { return lerp(x[0], x[1], 0.3); }},
      {"normalize", [](const List& x) { return normalize(x[0]); }},
  };
}

inline Ops distribution_ops(const bench::Case& with) {
  using distributions::Bernoulli, distributions::Categorical, distributions::Normal;
  const int64_t rows = with.inputs[0].shape[0];
  const int64_t columns = with.inputs[0].shape.back();
  const auto classes = bench::made_once([=] { return labels({rows}, columns); });
  return {
      {"normal_rsample", [](const List& x) { return Normal(x[0], x[1]).rsample(); }},
      {"normal_log_prob", [](const List& x) { return Normal(x[0], x[1]).log_prob(x[2]); }},
      {"categorical_sample", [](const List& x) { return Categorical::from_logits(x[0]).sample(); }},
      {"categorical_log_prob",
       [=](const List& x) { return Categorical::from_logits(x[0]).log_prob(classes()); }},
      {"categorical_entropy",
       [](const List& x) { return Categorical::from_logits(x[0]).entropy(); }},
      {"categorical_kl",
       [](const List& x) {
         return kl_divergence(Categorical::from_logits(x[0]), Categorical::from_logits(x[1]));
       }},
      {"bernoulli_sample", [](const List& x) { return Bernoulli::from_probs(x[0]).sample(); }},
      {"bernoulli_entropy", [](const List& x) { return Bernoulli::from_logits(x[0]).entropy(); }},
  };
}

/// `svd` and `eigh` are multiplied out again, so that the vectors' signs do not matter.
inline Ops linalg_ops() {
  return {
      {"outer", [](const List& x) { return outer(x[0], x[1]); }},
      {"einsum_scores", [](const List& x) { return einsum("bqhd,bkhd->bhqk", x); }},
      {"einsum_bilinear", [](const List& x) { return einsum("bi,oij,bj->bo", x); }},
      {"linalg_solve", [](const List& x) { return solve(x[0], x[1]); }},
      {"linalg_inverse", [](const List& x) { return inverse(x[0]); }},
      {"linalg_cholesky", [](const List& x) { return cholesky(x[0]); }},
      {"solve_triangular",
       [](const List& x) { return solve_triangular(x[0], x[1], Triangle::lower); }},
      {"qr",
       [](const List& x) {
         const auto [q, r] = qr(x[0]);
         return concat({q, r}, -2);
       }},
      {"svdvals", [](const List& x) { return svdvals(x[0]); }},
      {"eigvalsh", [](const List& x) { return eigvalsh(x[0]); }},
      {"svd",
       [](const List& x) {
         const auto [u, s, vh] = svd(x[0]);
         return matmul(u * unsqueeze(s * s, -2), vh);
       }},
      {"eigh",
       [](const List& x) {
         const auto [w, v] = eigh(x[0]);
         return matmul(v * unsqueeze(w * w, -2), transpose(v, -2, -1));
       }},
  };
}

inline Ops vision_ops(const bench::Case& with) {
  const int64_t size = with("size");
  const auto resized = [=](Interpolation mode, bool antialias = false) -> Op {
    const InterpolateOptions options{.size = {size}, .mode = mode, .antialias = antialias};
    return [=](const List& x) { return interpolate(x[0], options); };
  };
  return {
      {"interpolate_nearest", resized(Interpolation::nearest)},
      {"interpolate_linear", resized(Interpolation::linear)},
      {"interpolate_bilinear", resized(Interpolation::bilinear)},
      {"interpolate_antialias", resized(Interpolation::bilinear, true)},
      {"interpolate_bicubic", resized(Interpolation::bicubic)},
      {"interpolate_trilinear", resized(Interpolation::trilinear)},
      {"interpolate_area", resized(Interpolation::area)},
      {"grid_sample", [](const List& x) { return grid_sample(x[0], x[1]); }},
      {"instance_norm", [](const List& x) { return instance_norm(x[0], {}, {}, x[1], x[2]); }},
      {"dropout2d", [](const List& x) { return dropout2d(x[0], 0.2); }},
  };
}

inline Ops sequence_ops(const bench::Case& with) {
  const std::vector<int64_t> shape = with.inputs[0].shape;
  const int axis = with("axis");
  const int64_t length = with("labels");
  const bool causal = with("causal") != 0;
  const auto targets = bench::made_once([=] {
    return std::tuple(Variable(labels({shape[1], length}, shape[2] - 1)) + 1,
                      Tensor::full({shape[1]}, shape[0], DType::i64),
                      Tensor::full({shape[1]}, length, DType::i64));
  });
  return {
      {"ctc_loss",
       [=](const List& x) {
         const auto& [wanted, frames, lengths] = targets();
         return ctc_loss(log_softmax(x[0], -1), wanted, frames, lengths);
       }},
      {"rotary", [=](const List& x) { return rotary_embedding(x[0], {.axis = axis}); }},
      {"grouped_attention",
       [=](const List& x) { return attention(x[0], x[1], x[2], {.causal = causal}); }},
  };
}

/// Empty if none of these tables has the case's op.
inline Op further_op_of(const bench::Case& with) {
  for (const Ops& ops :
       {indexing_ops(with), search_ops(with), shape_ops(with), row_ops(with), math_ops(),
        distribution_ops(with), linalg_ops(), vision_ops(with), sequence_ops(with)}) {
    if (const auto found = ops.find(with.op); found != ops.end()) return found->second;
  }
  return {};
}

}  // namespace in_reel
