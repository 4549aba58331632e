#pragma once

// Looking up rows of a table [height, width] by integer ids in [0, height). The ids are copied.

#include <optional>

#include <reel/autograd/variable.h>

namespace reel {

/// By default, the table's gradient is dense.
struct EmbeddingOptions {
  /// The table's gradient is selected rows, so its cost does not grow with the table.
  bool sparse = false;
  /// This row is read like any other, but gets no gradient. A negative id counts from the end.
  std::optional<int64_t> padding_id = {};
};

/// For ids of any shape, as a Tensor or a Variable; the result is [..., width].
Variable embedding(const Variable& table, const Tensor& ids, const EmbeddingOptions& options = {});
Variable embedding(const Variable& table, const std::same_as<Variable> auto& ids,
                   const EmbeddingOptions& options = {}) {
  return embedding(table, ids.value(), options);
}

/// How the rows of one bag are combined. For `max`, the first of tied rows gets the gradient.
enum class BagMode { sum, mean, max };

/// By default, a bag gives the mean of its rows.
struct EmbeddingBagOptions {
  BagMode mode = BagMode::mean;  ///< Each column is combined on its own.
  bool sparse = false;           ///< As in EmbeddingOptions.
  /// Ids that equal this are not in their bags, and do not count towards a mean.
  std::optional<int64_t> padding_id = {};
  /// For `sum`: a factor for each id, in the ids' shape and the table's dtype. A row whose factor
  /// is 0 adds 0, even if it is not finite.
  Variable weights = {};
};

/// Combines the rows at ids [bags, length] into [bags, width], for floats. An empty bag gives
/// zeros. A plain sum or mean does so without a copy of each row, and its sparse gradient refers to
/// the bags' gradients until something reads its values. Weighted bags and maxima first gather a
/// row for each id.
Variable embedding_bag(const Variable& table, const Tensor& ids,
                       const EmbeddingBagOptions& options = {});

/// Likewise for a vector of ids. Bag i starts at `offsets[i]`; they start at 0 and never fall.
Variable embedding_bag(const Variable& table, const Tensor& ids, const Tensor& offsets,
                       const EmbeddingBagOptions& options = {});

}  // namespace reel
