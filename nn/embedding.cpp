#include <reel/nn/embedding.h>

#include <reel/autograd/op.h>
#include <reel/base/internal/fail.h>
#include <reel/nn/init.h>
#include <reel/nn/internal/further_arguments.h>
#include <reel/nn/internal/unfilled_weight.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/lookup.h>

namespace reel::nn {
namespace {

Variable initial_table(const char* layer, int64_t count, int64_t width, const auto& options) {
  if (count < 0 || width < 0) {
    detail::fail("{}: got {} rows of width {}; neither may be negative", layer, count, width);
  }
  const int64_t padding = detail::padding_row(layer, options.padding_id, count);
  return detail::drawn_parameter({count, width}, options.dtype, [=, dtype = options.dtype] {
    Tensor table = init::normal({count, width}, 0, 1, dtype);
    if (padding != detail::kNoPadding) table.slice(0, padding, padding + 1).fill(0);
    return table;
  });
}

struct BagArguments {
  Tensor offsets;
  Variable weights;
};

Tensor without_last_offset(const Tensor& offsets, int64_t ids) {
  if (offsets.rank() != 1 || offsets.numel() == 0) {
    detail::fail(
        "EmbeddingBag: the offsets are {}; with include_last_offset they must be [bags + 1]",
        offsets.shape());
  }
  if (const double last = offsets.slice(0, -1, offsets.numel()).item();
      last != static_cast<double>(ids)) {
    detail::fail(
        "EmbeddingBag: the last offset is {}; with include_last_offset it must be the number of "
        "ids, {}",
        last, ids);
  }
  return offsets.slice(0, 0, -1);
}

}  // namespace

Embedding::Embedding(int64_t count, int64_t width, const EmbeddingLayerOptions& options)
    : options_{options.sparse, options.padding_id} {
  set_weight(initial_table("Embedding", count, width, options));
  weight().attributes().is_embedding = true;
}

Variable Embedding::forward(const Variable& ids) {
  detail::require_dense("Embedding", ids);
  return embedding(weight(), ids.value(), options_);
}

EmbeddingBag::EmbeddingBag(int64_t count, int64_t width, const EmbeddingBagLayerOptions& options)
    : options_(options) {
  set_weight(initial_table("EmbeddingBag", count, width, options));
  weight().attributes().is_embedding = true;
}

Variable EmbeddingBag::forward(const Variable& ids) {
  detail::require_dense("EmbeddingBag", ids);
  const auto [offsets, weights] = detail::FurtherArguments<BagArguments>::of(*this);
  const EmbeddingBagOptions options{options_.mode, options_.sparse, options_.padding_id,
                                    detail::taken_to(device(), weights)};
  if (!offsets.defined()) return embedding_bag(weight(), ids.value(), options);
  return embedding_bag(
      weight(), ids.value(),
      options_.include_last_offset ? without_last_offset(offsets, ids.numel()) : offsets, options);
}

Variable EmbeddingBag::operator()(const Variable& ids, const Tensor& offsets,
                                  const Variable& weights) {
  return detail::FurtherArguments<BagArguments>::call(*this, ids, {offsets, weights});
}

}  // namespace reel::nn
