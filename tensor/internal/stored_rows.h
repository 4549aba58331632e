#pragma once

#include <reel/tensor/selected_rows.h>

namespace reel::detail {

/// Selected rows as they are kept. A merge on a GPU leaves *padding* after them: rows of zeros
/// whose id is the height. Users never see it, but finding where it starts means waiting for the
/// GPU, so the library goes through these instead. The values may also be just a *recipe*, which is
/// followed when they are first asked for.
struct StoredRows {
  static const Tensor& ids(const SelectedRows& rows) { return rows.impl().rows; }
  static const Tensor& values(const SelectedRows& rows) {
    return rows.impl().recipe != nullptr ? rows.values() : rows.impl().values;
  }
  /// Null once the values are written out, since they may then be changed.
  static const RowRecipe* recipe(const SelectedRows& rows);
  /// The ids are checked and on the sources' device. They are frozen.
  static SelectedRows by_recipe(int64_t height, Tensor ids, RowRecipe recipe);

  /// A merge learns for free whether its sums are modest, as `sum_groups_into` has it, which spares
  /// a step its check. That is known until the values are written to.
  static void note_as_modest(SelectedRows& rows) {
    rows.impl_->modest_at_version = values(rows).version();
  }
  static bool is_known_as_modest(const SelectedRows& rows) {
    return rows.impl().modest_at_version == values(rows).version();
  }

  /// The ids are unique and ascending up to the padding. They are frozen.
  static SelectedRows padded(int64_t height, Tensor ids, Tensor values);
  /// With as many rows as `values(rows)`, and zeros where that has padding.
  static SelectedRows with_values(const SelectedRows& rows, Tensor values);
};

}  // namespace reel::detail
