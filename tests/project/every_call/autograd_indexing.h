#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace autograd_indexing_calls {

using namespace reel;

[[gnu::used]] inline void subscripts(const Variable& x, const Tensor& ids, const Tensor& mask) {
  yields<Variable>(x.index({Slice{2, 5}, 0, newaxis, ellipsis, ids, mask}), x.index({0, 0}));
  x.index_put({Slice{}, ids}, x);
  x.index_put({Slice{}, ids}, x * 2, true);
  x.index_put({mask}, ids);
  x.index_put({mask}, 0);
  x.index_put({0}, 1.5, true);
}

}  // namespace autograd_indexing_calls
