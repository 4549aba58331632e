#pragma once

#include <reel/backend/scratch.h>
#include <reel/tensor/internal/row_groups.h>
#include <reel/tensor/selected_rows.h>

// All ids of a bag have the same gradient. So selected rows refer to it and hold no copies, and on
// a CPU their merge only sorts those references. An optimizer then sums each id's rows in the
// cache, as it updates that row.
namespace reel::detail {

/// How to compute the values of selected rows.
struct RowRecipe : Pooled {
  bool is_a_merge() const { return starts.defined(); }
  /// Contiguous, and in new memory.
  Tensor write_out() const;

  /// Contiguous rows, which nobody else can write to.
  ScratchVector<Tensor> sources;

  /// Before a merge, row i is row `picks[i]` of the one source. If there are factors, which have
  /// its widened dtype, it is multiplied by `factors[i]` as `row_times` has it.
  Tensor picks = {}, factors = {};

  /// After one, row i is group i. The two tensors hold its lists.
  RowGroups groups = {};
  Tensor references = {}, starts = {};
  bool is_modest = false;  ///< As `sum_groups_into` has it.
};

/// Selected rows that refer to those of `source`, as a recipe before a merge does. The ids and the
/// picks are checked vectors on any device.
SelectedRows picked_rows(int64_t height, const Tensor& ids, Tensor source, const Tensor& picks,
                         const Tensor& factors = {});

}  // namespace reel::detail
