#include <reel/tensor/internal/row_recipe.h>

#include <numeric>

#include <reel/backend/internal/visit.h>
#include <reel/backend/scratch.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/row_groups.h>
#include <reel/tensor/internal/stored_rows.h>

namespace reel::detail {

Tensor PickedRows::write_out() const {
  if (!factors.defined()) return take_rows(source, picks);
  Shape shape = source.shape();
  shape[0] = picks.numel();
  Tensor values = Tensor::empty(shape, source.dtype(), source.device());
  ScratchVector<int64_t> singly(shape[0] + 1);
  std::iota(singly.begin(), singly.end(), 0);
  REEL_ON_GPU(values) {
    const Tensor starts = Tensor::borrow(singly.data(), {std::ssize(singly)}).to(values.device());
    gpu::sum_groups_into(values, source, picks, starts, /*takes_means=*/false, factors);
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
  auto recipe = std::make_unique<PickedRows>();
  recipe->listed = ids.to(source.device());
  TensorAccess::freeze(recipe->listed);
  recipe->picks = picks.to(source.device());
  if (factors.defined())
    recipe->factors = factors.to(widened(source.dtype())).clone().reshape({ids.numel()});
  recipe->source = source.is_exclusive() ? std::move(source) : source.clone();
  const Tensor like = recipe->source;
  return StoredRows::by_recipe(height, like, std::move(recipe), /*is_merged=*/false);
}

const PickedRows* as_picked(const SelectedRows& rows) {
  return dynamic_cast<const PickedRows*>(StoredRows::recipe(rows));
}

}  // namespace reel::detail
