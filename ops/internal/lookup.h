#pragma once

// The op behind `embedding` and `index_select`.

#include <reel/autograd/op.h>

namespace reel::detail {

inline constexpr int64_t kNoPadding = -1;

struct Lookup {
  const char* name;
  Tensor ids;    ///< From `frozen_ids`.
  Shape of_ids;  ///< The axes that take the place of the table's first.
  bool is_sparse = false;
  int64_t padding_id = kNoPadding;

  Tensor forward(const Tensor& table) const;
  void backward(BackwardContext& pass) const;
};

/// Where the ids that are not `padding_id` stand among `ids`, as frozen ids themselves.
Tensor places_without(int64_t padding_id, const Tensor& ids);

/// Sends input 0, a table, `values` as the gradients of its rows at `ids`.
void send_rows(BackwardContext& pass, const Tensor& ids, const Variable& values, bool is_sparse);

}  // namespace reel::detail
