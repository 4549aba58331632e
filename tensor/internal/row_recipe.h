#pragma once

#include <reel/tensor/selected_rows.h>

// All ids of a bag have the same gradient. So selected rows refer to it and hold no copies, and on
// a CPU their merge is put off. An optimizer sorts the references of all its tables side by side,
// and then sums each id's rows in the cache, as it updates that row.
namespace reel::detail {

/// How to compute selected rows. It is thread-safe, and what it reads never changes.
class RowRecipe : public Pooled {
 public:
  virtual ~RowRecipe() = default;

  /// Frozen.
  virtual const Tensor& ids() const = 0;
  /// Contiguous, and in new memory.
  virtual Tensor write_out() const = 0;
};

/// Row i is row `picks[i]` of the source. If there are factors, which have its widened dtype, it is
/// multiplied by `factors[i]` as `row_times` has it. All are contiguous.
struct PickedRows final : RowRecipe {
  const Tensor& ids() const override { return listed; }
  Tensor write_out() const override;

  Tensor listed, source, picks, factors;
};

/// The ids and the picks are checked vectors on any device, and stay as they are.
SelectedRows picked_rows(int64_t height, const Tensor& ids, Tensor source, const Tensor& picks,
                         const Tensor& factors = {});

/// Null unless they are such, and have not been written out.
const PickedRows* as_picked(const SelectedRows& rows);

}  // namespace reel::detail
