#pragma once

#include <reel/reel.h>

#include "autograd_indexing.h"
#include "tensor_indexing.h"
#include "yields.h"

namespace ops_indexing_calls {

using namespace reel;

[[gnu::used]] inline void subscripts(const Variable& x, const Tensor& ids, const Tensor& mask) {
  yields<Variable>(x.index({Slice{2, 5}, 0, newaxis, ellipsis, ids, mask}), x.index({}));
  yields<Variable>(x.index({0}), x.index({ids}), x.index({Slice{}}), x.index({ids + 1, x > 0}));
  yields<Variable>(x.index({Slice{2}, Slice{{}, 5}, Slice{0, std::nullopt, 2}, size_t{1}}));
  yields<Variable>(x.index({Slice{.start = 4, .stop = 0, .step = -1}}), x.index({{0, 2}, -1}));
  yields<Variable>(x.index(std::vector<Subscript>{NewAxis{}, Ellipsis{}, std::vector<int64_t>{1}}));
}

[[gnu::used]] inline void scatters(const Variable& x, const Tensor& ids, const Tensor& mask) {
  yields<Variable>(masked_select(x, mask), masked_scatter(x, mask, x), index_add(x, 0, ids, x));
  yields<Variable>(scatter(x, 1, ids, x), scatter(x, 1, ids + 1, 0));
  yields<Variable>(scatter_reduce(x, 0, ids, x, ScatterMode::sum),
                   scatter_reduce(x, 0, ids, x, ScatterMode::max, false));
  yields<ScatterMode>(ScatterMode::prod, ScatterMode::mean, ScatterMode::min);
}

[[gnu::used]] inline void searches(const Variable& x, const Tensor& ids) {
  yields<Tensor>(nonzero(x), nonzero(x > 0), searchsorted(x, x), searchsorted(x, 0, true));
  yields<Unique>(unique(x));
  yields<Tensor>(unique(ids).values, unique(ids).inverse, unique(ids).counts);
  yields<Tensor>(bincount(ids), bincount(ids, 10), histc(x), histc(x, 10, -1, 1));
  yields<Variable>(bincount(ids, x), bincount(ids, x, 10));
}

}  // namespace ops_indexing_calls
