#include <reel/ops/internal/lookup.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/base/internal/fail.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/sums.h>

namespace reel::detail {

Tensor Lookup::forward(const Tensor& table) const {
  Shape shape = of_ids;
  for (int axis = 1; axis < table.rank(); ++axis) shape.push_back(table.shape()[axis]);
  return take_rows(table, ids).reshape(shape);
}

void Lookup::backward(BackwardContext& pass) const {
  Shape shape = pass.input_shape(0);
  shape[0] = ids.numel();
  const Variable rows = reshape(pass.grad(), shape);
  if (padding_id == kNoPadding) return send_rows(pass, ids, rows, is_sparse);
  if (!is_recording()) {
    return send_rows(pass, rows_without({pass.input_shape(0)[0], ids, rows.value()}, padding_id),
                     is_sparse);
  }
  const Tensor listed = ids.to(Device::cpu());
  const Tensor places = places_without(padding_id, listed);
  send_rows(pass, frozen_ids(name, take_rows(listed, places), pass.input_shape(0)[0]),
            rows_at(rows, places), is_sparse);
}

int64_t padding_row(const char* op, std::optional<int64_t> id, int64_t height) {
  if (!id) return kNoPadding;
  if (*id < -height || *id >= height) {
    fail("{}: padding_id is {}; for {} rows it must be in [{}, {})", op, *id, height, -height,
         height);
  }
  return *id < 0 ? *id + height : *id;
}

Tensor ids_for(const char* op, const Tensor& ids, int64_t height) {
  Tensor frozen = frozen_ids(op, ids, height);
  note_read(ids);
  return frozen;
}

void send_dense(BackwardContext& pass, const Variable& rows, int axis) {
  // In place where possible, or n lookups would cost n whole tables.
  if (const Tensor* sum = pass.partial_sum_in_any_order(0)) {
    return add_any_rows_into(sum->transpose(0, axis), rows.selected_rows());
  }
  pass.send(0, transpose(densified(rows), 0, axis));
}

void send_rows(BackwardContext& pass, Variable rows, bool is_sparse) {
  is_sparse ? pass.send(0, std::move(rows)) : send_dense(pass, rows, 0);
}

void send_rows(BackwardContext& pass, const Tensor& ids, const Variable& values, bool is_sparse) {
  send_rows(pass, as_rows(pass.input_shape(0)[0], ids, values), is_sparse);
}

}  // namespace reel::detail
