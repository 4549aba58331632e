#include <reel/io/internal/collate.h>

#include <algorithm>
#include <numeric>

#include <reel/base/internal/fail.h>

namespace reel::detail {
namespace {

// Those sizes, and then the shape's from this axis on.
Shape with_leading_sizes(Shape sizes, const Shape& shape, int axis) {
  for (const int64_t size : shape.part(axis, shape.rank())) sizes.push_back(size);
  return sizes;
}

Tensor stack_items(const std::vector<Tensor>& values) {
  const Tensor& first = values.front();
  Tensor result = Tensor::empty(with_leading_sizes({std::ssize(values)}, first.shape(), 0),
                                first.dtype(), first.device());
  for (int64_t row = 0; row < std::ssize(values); ++row)
    result.slice(0, row, row + 1).copy_from(values[row]);
  return result;
}

Tensor pad_items(const std::vector<Tensor>& values, int64_t longest, Scalar padding) {
  const Tensor& first = values.front();
  Tensor result = Tensor::full(with_leading_sizes({std::ssize(values), longest}, first.shape(), 1),
                               padding, first.dtype(), first.device());
  for (int64_t row = 0; row < std::ssize(values); ++row)
    result.slice(0, row, row + 1).slice(1, 0, values[row].shape()[0]).copy_from(values[row]);
  return result;
}

Tensor join_items(const std::vector<Tensor>& values, int64_t total) {
  const Tensor& first = values.front();
  Tensor result =
      Tensor::empty(with_leading_sizes({total}, first.shape(), 1), first.dtype(), first.device());
  int64_t start = 0;
  for (const Tensor& value : values) {
    result.slice(0, start, start + value.shape()[0]).copy_from(value);
    start += value.shape()[0];
  }
  return result;
}

}  // namespace

void Collator::put(int64_t row, io::Item item) {
  // The data set may use the same memory again for its next item.
  for (io::Field& field : item.fields_) {
    if (field.value.is_shared() || field.value.is_borrowed()) field.value = field.value.clone();
  }
  items_[row] = std::move(item);
}

io::ItemBatch Collator::batch() const {
  io::ItemBatch result;
  if (items_.empty()) return result;
  check_names();
  result.indices_ = indices_;
  for (const io::Field& field : items_.front()) result.columns_.push_back(column(field.name));
  return result;
}

void Collator::check_names() const {
  const io::Item& first = items_.front();
  const auto is_in_first = [&](const io::Field& field) { return first.contains(field.name); };
  for (size_t row = 1; row < items_.size(); ++row) {
    const io::Item& item = items_[row];
    if (item.fields_.size() == first.fields_.size() && std::ranges::all_of(item, is_in_first))
      continue;
    fail("ItemLoader: item {} has the fields {} and item {} has {}; all must have the same",
         indices_[0], field_names(first), indices_[row], field_names(item));
  }
  const auto require = [&](const char* option, const std::string& name) {
    if (first.contains(name)) return;
    fail("ItemLoader: the option `{}` names '{}', but item {} has the fields {}", option, name,
         indices_[0], field_names(first));
  };
  for (const auto& [name, padding] : options_.padded) require("padded", name);
  for (const std::string& name : options_.joined) require("joined", name);
}

std::vector<Tensor> Collator::values_of(const std::string& name, Form form) const {
  const int ragged_axes = form == Form::stacked ? 0 : 1;
  const auto fixed_sizes = [&](const Tensor& x) { return x.shape().part(ragged_axes, x.rank()); };
  std::vector<Tensor> values;
  values.reserve(items_.size());
  for (size_t row = 0; row < items_.size(); ++row) {
    const Tensor& value = values.emplace_back(items_[row][name]);
    const Tensor& first = values.front();
    if (value.rank() < ragged_axes) {
      fail("ItemLoader: '{}' has shape [] in item {}; a padded or joined field needs an axis", name,
           indices_[row]);
    }
    if (value.dtype() != first.dtype()) {
      fail("ItemLoader: '{}' is {} in item {} and {} in item {}; a field must have one dtype", name,
           first.dtype(), indices_[0], value.dtype(), indices_[row]);
    }
    if (fixed_sizes(value) != fixed_sizes(first)) {
      fail(
          "ItemLoader: '{}' is {} in item {} and {} in item {}; only its first size may differ, "
          "and only if the option `padded` or `joined` names it",
          name, first.shape(), indices_[0], value.shape(), indices_[row]);
    }
  }
  return values;
}

Collator::Column Collator::column(const std::string& name) const {
  Column result{name, Form::stacked, {}, {}};
  if (options_.padded.contains(name)) result.form = Form::padded;
  if (std::ranges::count(options_.joined, name) > 0) result.form = Form::joined;
  const std::vector<Tensor> values = values_of(name, result.form);
  std::vector<int64_t>& lengths = result.lengths;
  if (result.form != Form::stacked) {
    for (const Tensor& value : values) lengths.push_back(value.shape()[0]);
  }
  try {
    switch (result.form) {
      case Form::stacked: result.value = stack_items(values); break;
      case Form::padded:
        result.value = pad_items(values, std::ranges::max(lengths), options_.padded.at(name));
        break;
      case Form::joined:
        result.value = join_items(values, std::reduce(lengths.begin(), lengths.end()));
    }
  } catch (const Error& error) {
    fail("ItemLoader: the field '{}': {}", name, error.what());
  }
  result.value = result.value.to(options_.device);
  return result;
}

}  // namespace reel::detail
