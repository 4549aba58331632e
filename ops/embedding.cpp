#include <reel/ops/embedding.h>

#include <algorithm>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/table_store.h>
#include <reel/kernels/embedding.h>
#include <reel/kernels/formulas/masking.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/lookup.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/row_recipe.h>

namespace reel {
namespace detail {
namespace {

constexpr const char* kBag = "embedding_bag";

int64_t height_of(const char* op, const Variable& table) {
  require_dense(op, table);
  if (table.shape().rank() != 2) {
    fail("{}: the table is {}; it must be [height, width]", op, table.shape());
  }
  return table.shape()[0];
}

// Each id gets a reference to its bag's row, and no copy of it.
void send_to_members(BackwardContext& pass, const Bags& bags, Variable of_bags,
                     const Tensor& weights, bool is_sparse) {
  Tensor source = std::exchange(of_bags, {}).value();
  send_rows(pass,
            picked_rows(pass.input_shape(0)[0], bags.ids, std::move(source), bags.owners, weights),
            is_sparse);
}

// It is linear and its own transpose.
struct ShareOut {
  static constexpr const char* name = "share_out";
  Bags bags;

  Tensor forward(const Tensor& x) const { return shared_among_bags(x, bags); }
  void backward(BackwardContext& pass) const { pass.send(0, run_op(*this, pass.grad())); }
};

// A mean is part of the op, so that halves are divided before they are rounded.
struct BagSum {
  static constexpr const char* name = kBag;
  Bags bags;
  bool is_sparse, is_mean;

  Tensor forward(const Tensor& table) const { return bag_sums(table, bags, is_mean); }
  void backward(BackwardContext& pass) const {
    Variable shares = is_mean ? run_op(ShareOut{bags}, pass.grad()) : pass.take_grad();
    if (is_recording()) return send_rows(pass, bags.ids, rows_at(shares, bags.owners), is_sparse);
    send_to_members(pass, bags, std::move(shares), {}, is_sparse);
  }
};

// It reads rows that a lookup has gathered, since it would have to save the table for the weights'
// gradient. That lookup gets their gradient only if it is to be differentiated again, or is of
// another dtype; else it goes straight to the table.
struct WeightedBagSum {
  static constexpr const char* name = kBag;
  Bags bags;
  DType dtype;
  bool is_sparse;

  Tensor forward(const Tensor& /*table*/, const Tensor& rows, const Tensor& weights) const {
    return weighted_bag_sums(rows, weights, bags, dtype);
  }
  static void save(SaveContext& tape) {
    tape.save_input(1);
    tape.save_input(2);
  }
  void backward(BackwardContext& pass) const {
    const Variable rows = pass.input(1);
    const Variable weights = pass.input(2);
    if (!is_recording() && rows.dtype() == dtype) {
      if (pass.needs_grad(2))
        pass.send(2, bag_weight_grads(pass.grad().value(), rows.value(), weights.value(), bags));
      if (pass.needs_grad(0))
        send_to_members(pass, bags, pass.take_grad(), weights.value(), is_sparse);
      return;
    }
    const Variable grad = widen(rows_at(pass.grad(), bags.owners));
    const Point<Variable> at{widen(rows), widen(weights), {}};
    if (pass.needs_grad(1)) pass.send(1, cast(formulas::Weighted::grad_a(grad, at), rows.dtype()));
    if (pass.needs_grad(2))
      pass.send(2, cast(sum(formulas::Weighted::grad_b(grad, at), 1, true), weights.dtype()));
  }
};

// Returns the dtype of the result.
DType require_weights(const EmbeddingBagOptions& options, const Variable& table,
                      const Shape& of_ids) {
  if (options.mode != BagMode::sum) fail("embedding_bag: weights need the mode BagMode::sum");
  require_dense(kBag, options.weights, 1);
  if (options.weights.shape() != of_ids) {
    fail("embedding_bag: the weights are {} and the ids {}; their shapes must be equal",
         options.weights.shape(), of_ids);
  }
  return require_floats(kBag, Precision::same, table, options.weights);
}

Variable combine_bags(const Variable& table, const Tensor& ids, int64_t count,
                      FunctionRef<int64_t(int64_t)> offset_of, const EmbeddingBagOptions& options) {
  const int64_t height = height_of(kBag, table);
  if (TableStore* store = store_of(table)) {
    const Excerpt local = store->excerpt(kBag, table, ids, options.padding_id);
    return combine_bags(local.table, local.ids, count, offset_of,
                        {options.mode, options.sparse || local.needs_sparse_grad, local.padding_id,
                         options.weights});
  }
  require_float(kBag, table.value());
  const bool is_weighted = options.weights.defined();
  const DType dtype = is_weighted ? require_weights(options, table, ids.shape()) : table.dtype();
  Bags bags(ids_for(kBag, ids.to(Device::cpu()), height),
            padding_row(kBag, options.padding_id, height), count, offset_of);
  if (options.mode != BagMode::max && !is_weighted) {
    return run_op(BagSum{std::move(bags), options.sparse, options.mode == BagMode::mean}, table);
  }
  const Variable rows = run_op(Lookup{kBag, bags.ids, bags.ids.shape(), options.sparse}, table);
  if (is_weighted) {
    Variable weights = reshape(options.weights, {ids.numel(), 1});
    weights = bags.places.defined() ? index_select(weights, 0, bags.places) : clone(weights);
    return run_op(WeightedBagSum{std::move(bags), dtype, options.sparse}, table, rows, weights);
  }
  return to_dense(as_rows(count, bags.owners, where(bag_maxima(rows.value(), bags), rows, 0)));
}

}  // namespace
}  // namespace detail

Variable embedding(const Variable& table, const Tensor& ids, const EmbeddingOptions& options) {
  constexpr const char* kOp = "embedding";
  const int64_t height = detail::height_of(kOp, table);
  if (detail::TableStore* store = detail::store_of(table)) {
    const detail::Excerpt local = store->excerpt(kOp, table, ids, options.padding_id);
    return embedding(local.table, local.ids,
                     {options.sparse || local.needs_sparse_grad, local.padding_id});
  }
  Tensor rows = detail::ids_for(kOp, ids, height);
  detail::require_ids_within_reach(kOp, table.value(), ids);
  return run_op(detail::Lookup{kOp, std::move(rows), ids.shape(), options.sparse,
                               detail::padding_row(kOp, options.padding_id, height)},
                table);
}

Variable embedding_bag(const Variable& table, const Tensor& ids,
                       const EmbeddingBagOptions& options) {
  detail::require_defined(detail::kBag, ids, "the tensor of ids");
  if (ids.rank() != 2) {
    detail::fail("embedding_bag: the ids are {}; without offsets they must be [bags, length]",
                 ids.shape());
  }
  const int64_t length = ids.shape()[1];
  return detail::combine_bags(
      table, ids, ids.shape()[0], [&](int64_t bag) { return bag * length; }, options);
}

Variable embedding_bag(const Variable& table, const Tensor& ids, const Tensor& offsets,
                       const EmbeddingBagOptions& options) {
  detail::require_defined(detail::kBag, ids, "the tensor of ids");
  detail::require_defined(detail::kBag, offsets, "the tensor of offsets");
  if (ids.rank() != 1 || offsets.rank() != 1) {
    detail::fail("embedding_bag: the ids are {} and the offsets {}; both must be vectors",
                 ids.shape(), offsets.shape());
  }
  const Tensor checked = detail::checked_indices(detail::kBag, offsets.to(Device::cpu()), "offset",
                                                 ids.numel() + 1, "boundaries between ids");
  detail::note_read(offsets);
  const std::span<const int64_t> starts = detail::ids_of(checked);
  if (const int64_t first = starts.empty() ? ids.numel() : starts[0]; first != 0) {
    detail::fail("embedding_bag: the first {} ids are in no bag; the offsets must start at 0",
                 first);
  }
  if (const auto fall = std::ranges::is_sorted_until(starts); fall != starts.end()) {
    detail::fail("embedding_bag: offset {} at position {} follows {}; offsets must never fall",
                 *fall, fall - starts.begin(), fall[-1]);
  }
  return detail::combine_bags(
      table, ids, std::ssize(starts), [&](int64_t bag) { return starts[bag]; }, options);
}

}  // namespace reel
