#include <reel/optim/internal/pending_gradient.h>

#include <algorithm>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/spread.h>
#include <reel/backend/internal/visit.h>

namespace reel::detail {
namespace {

// Returns the file's, in a load that finds one that fits.
Variable list_gradient(State& state, const std::string& name, const Variable& param,
                       const Variable& own) {
  if (!state.holds(name + ".values", own.defined())) return {};
  const bool is_sparse = state.holds(name + ".rows", own.is_sparse());
  Tensor own_values = own.is_dense() ? own.value() : Tensor();
  Tensor rows;
  if (own.is_sparse()) {
    own_values = own.selected_rows().values();
    rows = own.selected_rows().rows();
  }
  Shape shape = param.shape();
  if (is_sparse) {
    rows = state.add_any(name + ".rows", rows, [&](const Tensor& saved) {
      return saved.dtype() == DType::i64 && saved.rank() == 1 && param.rank() > 0 &&
             std::ranges::all_of(saved.to_vector<int64_t>(),
                                 [&](int64_t id) { return id >= 0 && id < param.shape()[0]; });
    });
    if (rows.defined()) shape = shape_of_rows(shape, rows.numel());
  }
  const Tensor values = state.add_any(name + ".values", own_values, [&](const Tensor& saved) {
    return saved.shape() == shape &&
           (saved.dtype() == param.dtype() || saved.dtype() == widened(param.dtype()));
  });
  if (!values.defined() || (is_sparse && !rows.defined())) return {};
  const Tensor copy = values.to(param.device());
  if (!is_sparse) return copy;
  return SelectedRows(param.shape()[0], rows, copy).merged();
}

}  // namespace

void list_pending_gradient(State& state, const Variable& param, bool is_pending) {
  StoredGradient& stored = annex_of(Access::vertex(param)).gradient;
  is_pending &= !state.is_loading();
  state.add_whole("", [&] {
    const Variable own =
        list_gradient(state, "sum", param, is_pending ? stored.without_left_overs() : Variable());
    const Variable all =
        list_gradient(state, "with_left_overs", param,
                      is_pending && stored.has_left_overs() ? stored.exact() : Variable());
    state.on_load([&stored, own, all, dtype = param.dtype()] {
      stored.set({}, dtype);
      if (own.defined()) stored.rewrite(own, dtype, {});
      if (all.defined()) stored.rewrite(all, dtype, {.is_minimizing = true});
    });
  });
}

}  // namespace reel::detail
