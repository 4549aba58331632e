#pragma once

#include <reel/io/item_loader.h>

namespace reel::detail {

/// "'image', 'label'", or "none".
template <class Fields>
std::string field_names(const Fields& fields) {
  std::string names;
  for (const auto& field : fields) names += (names.empty() ? "'" : ", '") + field.name + "'";
  return names.empty() ? "none" : names;
}

/// Puts the items of one batch together.
class Collator {
 public:
  Collator(std::vector<int64_t> indices, const io::ItemLoaderOptions& options)
      : indices_(std::move(indices)), items_(indices_.size()), options_(options) {}

  /// Of the item in this row of the batch.
  int64_t index(int64_t row) const { return indices_[row]; }
  /// Threads may do this for different rows at once.
  void put(int64_t row, io::Item item);
  /// Once each row has its item.
  io::ItemBatch batch() const;

 private:
  using Column = io::ItemBatch::Column;
  using Form = io::ItemBatch::Form;

  void check_names() const;
  std::vector<Tensor> values_of(const std::string& name, Form form) const;
  Column column(const std::string& name) const;

  std::vector<int64_t> indices_;
  std::vector<io::Item> items_;
  const io::ItemLoaderOptions& options_;
};

}  // namespace reel::detail
