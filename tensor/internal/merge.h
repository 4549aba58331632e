#pragma once

#include <reel/backend/scratch.h>
#include <reel/base/internal/mutex.h>
#include <reel/tensor/internal/row_groups.h>
#include <reel/tensor/internal/row_recipe.h>

namespace reel::detail {

/// A merge on the CPU: a stable radix sort of references to the rows, and then one sum for each id.
/// The sort runs when it is first needed.
class Merge final : public RowRecipe {
 public:
  /// The parts are alike.
  explicit Merge(std::span<const SelectedRows> parts);

  /// Whether all parts are picked rows without factors. Only then is it a recipe, with `groups`.
  bool can_wait() const;
  int64_t terms() const { return count_; }

  const Tensor& ids() const override { return sorted().ids; }
  Tensor write_out() const override { return sums_as(parts_[0].dtype()).values(); }
  const RowGroups& groups() const { return sorted().groups; }
  /// As `sum_groups_into` has it, but by a bound.
  bool is_modest() const { return sorted().is_modest; }
  /// In the parts' dtype or its widened form.
  SelectedRows sums_as(DType dtype) const;

 private:
  struct Sorted {
    Tensor ids;
    RowGroups groups;  // Where there are factors, each reference is to one of `scaled`.
    ScratchVector<RowSource> sources;
    ScratchVector<ScaledRow> scaled;
    bool is_done = false, is_modest = false;
  };

  const Sorted& sorted() const;
  std::span<const RowRef> sort_references() const;

  ScratchVector<SelectedRows> parts_;
  ScratchVector<const PickedRows*> picked_;  // Of each part, or null.
  bool is_scaled_ = false;
  int64_t count_;
  ScratchArray<RowRef> references_;
  ScratchArray<int64_t> starts_;
  mutable Mutex mutex_;
  mutable Sorted sorted_;
};

/// Null unless they are such, and have not been written out.
const Merge* as_waiting_merge(const SelectedRows& rows);

/// Sorts them in one parallel region, which is quicker than sharing out each.
void sort_side_by_side(std::span<const Merge* const> merges);

}  // namespace reel::detail
