#pragma once

// The twin of reel_further_ops.h.

#include <cmath>
#include <numbers>
#include <tuple>

#include "../libtorch_models.h"
#include "made_once.h"
#include "serve.h"

namespace in_libtorch {

using List = std::vector<Tensor>;
using Op = std::function<Tensor(const List&)>;
using Ops = std::map<std::string, Op>;

inline Tensor labels(at::IntArrayRef shape, int64_t classes) {
  return at::tensor(bench::labels(c10::multiply_integers(shape), classes)).view(shape);
}

/// The cosines, and the sines with their first half negated. A model makes them once.
inline std::pair<Tensor, Tensor> rotary_tables(const std::vector<int64_t>& shape, int axis) {
  std::vector<int64_t> along(shape.size(), 1);
  along[axis] = shape[axis];
  const Tensor exponents = at::arange(0, shape.back(), 2, at::kDouble) / -shape.back();
  const Tensor angles = at::arange(shape[axis], at::kDouble).view(along) * at::pow(1e4, exponents);
  return {at::cat({angles.cos(), angles.cos()}, -1).to(at::kFloat),
          at::cat({-angles.sin(), angles.sin()}, -1).to(at::kFloat)};
}

inline Ops indexing_ops(const bench::Case& with) {
  const int64_t rows = with.inputs[0].shape[0];
  const int64_t columns = with.inputs[0].shape.back();
  const int64_t count = with("picks");
  const auto picks = bench::made_once([=] { return labels({count}, rows); });
  const auto pairs = bench::made_once([=] { return labels({count}, columns); });
  const auto spread = bench::made_once([=] { return labels({rows, count}, columns); });
  const auto mask = bench::made_once([=] { return filled({rows, columns}, 7) > 0; });
  const auto put = [=](bool accumulate) -> Op {
    return [=](const List& x) { return x[0].index_put({picks()}, x[1], accumulate); };
  };
  const auto reduced = [=](const char* mode) -> Op {
    return [=](const List& x) { return at::scatter_reduce(x[0], 1, spread(), x[1], mode); };
  };
  return {
      {"index_slices",
       [](const List& x) {
         using at::indexing::None, at::indexing::Slice;
         return x[0].index({Slice(1, -1), None, Slice(None, None, 2)});
       }},
      {"index_rows", [=](const List& x) { return x[0].index({picks()}); }},
      {"index_pairs", [=](const List& x) { return x[0].index({picks(), pairs()}); }},
      {"index_mask", [=](const List& x) { return x[0].index({mask()}); }},
      {"index_put", put(false)},
      {"index_accumulate", put(true)},
      {"index_add", [=](const List& x) { return at::index_add(x[0], 0, picks(), x[1]); }},
      {"masked_select", [=](const List& x) { return at::masked_select(x[0], mask()); }},
      {"masked_scatter", [=](const List& x) { return at::masked_scatter(x[0], mask(), x[1]); }},
      {"scatter", [=](const List& x) { return at::scatter(x[0], 1, spread(), x[1]); }},
      {"scatter_add", [=](const List& x) { return at::scatter_add(x[0], 1, spread(), x[1]); }},
      {"scatter_max", reduced("amax")},
      {"scatter_mean", reduced("mean")},
      {"scatter_prod", reduced("prod")},
      {"nonzero", [=](const List&) { return at::nonzero(mask()); }},
  };
}

inline Ops search_ops(const bench::Case& with) {
  const int64_t count = with.inputs[0].shape[0];
  const int64_t bins = with("bins");
  const auto ids = bench::made_once([=] { return at::tensor(bench::zipf_ids(count, bins, 1)); });
  const auto bounds = bench::made_once([=] { return at::linspace(-1, 1, bins); });
  return {
      {"searchsorted", [=](const List& x) { return at::searchsorted(bounds(), x[0]); }},
      {"unique", [=](const List&) { return std::get<1>(at::_unique2(ids(), true, true, true)); }},
      {"bincount", [=](const List&) { return at::bincount(ids()); }},
      {"histc", [=](const List& x) { return at::histc(x[0], bins); }},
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
      {"repeat", [=](const List& x) { return x[0].repeat({times, 1, 1}); }},
      {"tile", [=](const List& x) { return x[0].tile({times, times}); }},
      {"repeat_interleave", [=](const List& x) { return x[0].repeat_interleave(times, axis); }},
      {"repeat_counts", [=](const List& x) { return x[0].repeat_interleave(counts(), 0); }},
      {"roll", [=](const List& x) { return x[0].roll(3, axis); }},
      {"meshgrid", [](const List& x) { return at::stack(at::meshgrid(x, "ij")); }},
      {"windows", [=](const List& x) { return x[0].unfold(axis, kernel, stride).contiguous(); }},
      {"patches",
       [=](const List& x) {
         return at::im2col(x[0], {kernel, kernel}, {1, 1}, {padding, padding}, {stride, stride});
       }},
      {"pixel_shuffle", [=](const List& x) { return at::pixel_shuffle(x[0], times); }},
      {"pixel_unshuffle", [=](const List& x) { return at::pixel_unshuffle(x[0], times); }},
      {"pad_reflect",
       [=](const List& x) {
         return at::reflection_pad2d(x[0], {padding, padding, padding, padding});
       }},
      {"diagonal", [](const List& x) { return x[0].diagonal(0, -2, -1); }},
      {"diag_embed", [](const List& x) { return x[0].diag_embed(); }},
      {"diag", [](const List& x) { return x[0].diag(); }},
      {"eye", [=](const List&) { return at::eye(rows); }},
      {"full_like", [](const List& x) { return at::full_like(x[0], 2); }},
  };
}

inline Ops row_ops(const bench::Case& with) {
  const int axis = with("axis", -1);
  const int64_t k = with("k");
  return {
      {"diff", [=](const List& x) { return at::diff(x[0], 1, axis); }},
      {"cumprod", [=](const List& x) { return x[0].cumprod(axis); }},
      {"cummax", [=](const List& x) { return std::get<0>(x[0].cummax(axis)); }},
      {"cummin", [=](const List& x) { return std::get<0>(x[0].cummin(axis)); }},
      {"median", [=](const List& x) { return std::get<0>(x[0].median(axis)); }},
      {"median_of_all", [](const List& x) { return x[0].median(); }},
      {"topk", [=](const List& x) { return std::get<0>(x[0].topk(k, axis)); }},
  };
}

inline Ops math_ops() {
  return {
      {"floor", [](const List& x) { return at::floor(x[0]); }},
      {"ceil", [](const List& x) { return at::ceil(x[0]); }},
      {"round", [](const List& x) { return at::round(x[0]); }},
      {"sign", [](const List& x) { return at::sign(x[0]); }},
      {"lgamma", [](const List& x) { return at::lgamma(x[0]); }},
      {"digamma", [](const List& x) { return at::digamma(x[0]); }},
      {"nan_to_num", [](const List& x) { return at::nan_to_num(x[0]); }},
      {"elu", [](const List& x) { return at::elu(x[0]); }},
      {"relu6", [](const List& x) { return at::relu6(x[0]); }},
      {"hardswish", [](const List& x) { return at::hardswish(x[0]); }},
      {"logsigmoid", [](const List& x) { return at::log_sigmoid(x[0]); }},
      {"glu", [](const List& x) { return at::glu(x[0]); }},
      {"prelu", [](const List& x) { return at::prelu(x[0], x[1]); }},
      {"remainder", [](const List& x) { return at::remainder(x[0], x[1]); }},
      {"atan2", [](const List& x) { return at::atan2(x[0], x[1]); }},
      {"binary_cross_entropy", [](const List& x) { return at::binary_cross_entropy(x[0], x[1]); }},
      {"cosine_similarity", [](const List& x) { return at::cosine_similarity(x[0], x[1]); }},
      {"cdist", [](const List& x) { return at::cdist(x[0], x[1]); }},
      {"cdist_1", [](const List& x) { return at::cdist(x[0], x[1], 1); }},
      {"lerp", [](const List& x) { return at::lerp(x[0], x[1], 0.3); }},
      {"normalize",
       [](const List& x) {
         return x[0] / at::linalg_vector_norm(x[0], 2, {1}, true).clamp_min(1e-12);
       }},
  };
}

inline Ops distribution_ops(const bench::Case& with) {
  // libtorch has no distributions, so these are their formulas, without checks of the arguments.
  const int64_t rows = with.inputs[0].shape[0];
  const int64_t columns = with.inputs[0].shape.back();
  const auto classes = bench::made_once([=] { return labels({rows}, columns); });
  return {
      {"normal_rsample",
       [](const List& x) { return at::addcmul(x[0], x[1], at::randn(x[0].sizes())); }},
      {"normal_log_prob",
       [](const List& x) {
         return -0.5 * ((x[2] - x[0]) / x[1]).square() - x[1].log() -
                std::log(2 * std::numbers::pi) / 2;
       }},
      {"categorical_sample",
       [](const List& x) { return at::multinomial(x[0].softmax(-1), 1, true); }},
      {"categorical_log_prob",
       [=](const List& x) {
         return -at::cross_entropy_loss(x[0], classes(), {}, at::Reduction::None);
       }},
      {"categorical_entropy",
       [](const List& x) {
         const Tensor logs = x[0].log_softmax(-1);
         return -(logs.exp() * logs).sum(-1);
       }},
      {"categorical_kl",
       [](const List& x) {
         const Tensor logs = x[0].log_softmax(-1);
         return (logs.exp() * (logs - x[1].log_softmax(-1))).sum(-1);
       }},
      {"bernoulli_sample", [](const List& x) { return at::bernoulli(x[0]); }},
      {"bernoulli_entropy",
       [](const List& x) {
         return at::binary_cross_entropy_with_logits(x[0], x[0].sigmoid(), {}, {},
                                                     at::Reduction::None);
       }},
  };
}

/// `svd` and `eigh` are multiplied out again, so that the vectors' signs do not matter.
inline Ops linalg_ops() {
  return {
      {"outer", [](const List& x) { return at::outer(x[0], x[1]); }},
      {"einsum_scores", [](const List& x) { return at::einsum("bqhd,bkhd->bhqk", x); }},
      {"einsum_bilinear", [](const List& x) { return at::einsum("bi,oij,bj->bo", x); }},
      {"linalg_solve", [](const List& x) { return at::linalg_solve(x[0], x[1]); }},
      {"linalg_inverse", [](const List& x) { return at::linalg_inv(x[0]); }},
      {"linalg_cholesky", [](const List& x) { return at::linalg_cholesky(x[0]); }},
      {"solve_triangular",
       [](const List& x) { return at::linalg_solve_triangular(x[0], x[1], false); }},
      {"qr",
       [](const List& x) {
         const auto [q, r] = at::linalg_qr(x[0]);
         return at::cat({q, r}, -2);
       }},
      {"svdvals", [](const List& x) { return at::linalg_svdvals(x[0]); }},
      {"eigvalsh", [](const List& x) { return at::linalg_eigvalsh(x[0]); }},
      {"svd",
       [](const List& x) {
         const auto [u, s, vh] = at::linalg_svd(x[0], false);
         return at::matmul(u * (s * s).unsqueeze(-2), vh);
       }},
      {"eigh",
       [](const List& x) {
         const auto [w, v] = at::linalg_eigh(x[0]);
         return at::matmul(v * (w * w).unsqueeze(-2), v.mT());
       }},
  };
}

inline Ops vision_ops(const bench::Case& with) {
  const int64_t size = with("size");
  return {
      {"interpolate_nearest",
       [=](const List& x) { return at::upsample_nearest2d(x[0], {size, size}); }},
      {"interpolate_linear",
       [=](const List& x) { return at::upsample_linear1d(x[0], size, false); }},
      {"interpolate_bilinear",
       [=](const List& x) { return at::upsample_bilinear2d(x[0], {size, size}, false); }},
      {"interpolate_antialias",
       [=](const List& x) { return at::_upsample_bilinear2d_aa(x[0], {size, size}, false); }},
      {"interpolate_bicubic",
       [=](const List& x) { return at::upsample_bicubic2d(x[0], {size, size}, false); }},
      {"interpolate_trilinear",
       [=](const List& x) { return at::upsample_trilinear3d(x[0], {size, size, size}, false); }},
      {"interpolate_area",
       [=](const List& x) { return at::adaptive_avg_pool2d(x[0], {size, size}); }},
      {"grid_sample", [](const List& x) { return at::grid_sampler(x[0], x[1], 0, 0, false); }},
      {"instance_norm",
       [](const List& x) {
         return at::instance_norm(x[0], x[1], x[2], {}, {}, true, 0.1, 1e-5, false);
       }},
      {"dropout2d", [](const List& x) { return at::feature_dropout(x[0], 0.2, true); }},
  };
}

inline Ops sequence_ops(const bench::Case& with) {
  const std::vector<int64_t> shape = with.inputs[0].shape;
  const int axis = with("axis");
  const int64_t length = with("labels");
  const bool causal = with("causal") != 0;
  const auto targets = bench::made_once([=] {
    return std::tuple(labels({shape[1], length}, shape[2] - 1) + 1, std::vector(shape[1], shape[0]),
                      std::vector(shape[1], length));
  });
  const auto turns = bench::made_once([=] { return rotary_tables(shape, axis); });
  return {
      {"ctc_loss",
       [=](const List& x) {
         const auto& [wanted, frames, lengths] = targets();
         return at::ctc_loss(x[0].log_softmax(-1), wanted, frames, lengths);
       }},
      {"rotary",
       [=](const List& x) {
         const auto& [cosines, signed_sines] = turns();
         return at::addcmul(x[0] * cosines, x[0].roll(x[0].size(-1) / 2, -1), signed_sines);
       }},
      {"grouped_attention",
       [=](const List& x) {
         return at::scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, causal, std::nullopt,
                                                 true);
       }},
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

}  // namespace in_libtorch
