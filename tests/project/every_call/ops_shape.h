#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace shape_calls {

using namespace reel;

[[gnu::used]] inline void repeats(const Variable& x, const Variable& y, const Tensor& t) {
  yields<Variable>(repeat(x, {2, 1}), tile(x, {2}), repeat_interleave(x, 2));
  yields<Variable>(repeat_interleave(x, 2, 0), repeat_interleave(x, t), repeat_interleave(x, y, 1));
  yields<std::vector<Variable>>(meshgrid({x, t}), meshgrid({x, y}, GridIndexing::ij),
                                meshgrid({x, y}, GridIndexing::xy));
  yields<Tensor>(eye(3), eye(3, DType::i64), eye(2, 3), eye(2, 3, DType::f64, Device::cpu()));
  yields<Tensor>(full_like(x, 2), full_like(t, true, DType::boolean));
}

[[gnu::used]] inline void moves(const Variable& x) {
  yields<Variable>(roll(x, 1), roll(x, 1, 0), roll(x, {-3, -3}, {1, 2}));
  yields<Variable>(unfold(x, -1, 400, 160), unfold(x, 3), unfold(x, {3, 1}, {.padding = 1}));
  yields<Variable>(unfold(x, 3, UnfoldOptions{.stride = 2, .padding = {1, 0}, .dilation = 2}));
  yields<Variable>(pixel_shuffle(x, 2), pixel_unshuffle(x, 2));
  yields<Variable>(diagonal(x), diagonal(x, 1, -2, -1), diag_embed(x), diag_embed(x, 1, 0, 2));
  yields<Variable>(diag(x), diag(x, -1));
}

[[gnu::used]] inline void products_and_scans(const Variable& x, const Tensor& t) {
  yields<Variable>(outer(x, t), einsum("ij,jk->ik", {x, t}), einsum("ii", {x}));
  yields<Variable>(diff(x), diff(x, 2, 0), diff(x, 1, -1, t), diff(x, 1, -1, {}, t));
  yields<Variable>(cumprod(x, 0), median(x));
  yields<Sorted>(cummax(x, 0), cummin(x, -1), median(x, 1), median(x, 1, true));
}

}  // namespace shape_calls
