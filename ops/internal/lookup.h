#pragma once

// What ops that pick rows by id share.

#include <reel/autograd/op.h>
#include <reel/kernels/embedding.h>

namespace reel::detail {

struct Lookup {
  const char* name;
  Tensor ids;    ///< From `frozen_ids`.
  Shape of_ids;  ///< The axes that take the place of the table's first.
  bool is_sparse = false;
  int64_t padding_id = kNoPadding;

  Tensor forward(const Tensor& table) const;
  void backward(BackwardContext& pass) const;
};

/// Checked, and counted from the front; or `kNoPadding`.
int64_t padding_row(const char* op, std::optional<int64_t> id, int64_t height);

/// As `frozen_ids`, for the ids that a user gave an op.
Tensor ids_for(const char* op, const Tensor& ids, int64_t height);

/// Sends input 0 a dense gradient: sparse `rows`, with their first axis and `axis` swapped.
void send_dense(BackwardContext& pass, const Variable& rows, int axis);

/// Sends input 0, a table, its gradient: `rows` as they are, or dense.
void send_rows(BackwardContext& pass, Variable rows, bool is_sparse);
/// Likewise `values` as the gradients of its rows at `ids`.
void send_rows(BackwardContext& pass, const Tensor& ids, const Variable& values, bool is_sparse);

}  // namespace reel::detail
