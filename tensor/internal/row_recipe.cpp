#include <reel/tensor/internal/row_recipe.h>

#include <numeric>

#include <reel/backend/internal/visit.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/stored_rows.h>

namespace reel::detail {

Tensor RowRecipe::write_out() const {
  const Tensor& source = sources.front();
  if (!is_a_merge() && !factors.defined()) return take_rows(source, picks);
  Shape shape = source.shape();
  shape[0] = is_a_merge() ? std::ssize(groups.starts) - 1 : picks.numel();
  Tensor values = Tensor::empty(shape, source.dtype(), source.device());
  if (is_a_merge()) {
    sum_groups_into(values, groups.dtype, groups.rows, groups.starts);
    return values;
  }
  ScratchVector<int64_t> singly(shape[0] + 1);
  std::iota(singly.begin(), singly.end(), 0);
  REEL_ON_GPU(values) {
    const Tensor listed = Tensor::borrow(singly.data(), {std::ssize(singly)}).to(values.device());
    gpu::sum_groups_into(values, source, picks, listed, /*takes_means=*/false, factors);
    return values;
  }
  const RowSource rows(source);
  ScratchVector<ScaledRow> terms;
  for (const int64_t pick : ids_of(picks))
    terms.push_back({rows[pick], factor_at(factors, std::ssize(terms))});
  sum_scaled_groups_into(values, source.dtype(), terms, singly);
  return values;
}

SelectedRows picked_rows(int64_t height, const Tensor& ids, Tensor source, const Tensor& picks,
                         const Tensor& factors) {
  const Device device = source.device();
  RowRecipe recipe{.sources = {source.is_exclusive() ? std::move(source) : source.clone()},
                   .picks = picks.to(device)};
  if (factors.defined())
    recipe.factors = factors.to(widened(recipe.sources[0].dtype())).clone().reshape({ids.numel()});
  return StoredRows::by_recipe(height, ids.to(device), std::move(recipe));
}

}  // namespace reel::detail
