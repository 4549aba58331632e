#include <reel/io/item.h>

#include <algorithm>
#include <numeric>

#include <reel/base/internal/fail.h>
#include <reel/io/internal/collate.h>

namespace reel::io {

using detail::fail;

Item::Item(std::initializer_list<Field> fields) {
  fields_.reserve(fields.size());
  for (const Field& field : fields) {
    if (contains(field.name))
      fail("Item: two fields are named '{}'; names must differ", field.name);
    put(field);
  }
}

void Item::put(Field field) {
  if (!field.value.defined()) fail("Item: the tensor for '{}' is undefined", field.name);
  const auto found = std::ranges::find(fields_, field.name, &Field::name);
  if (found == fields_.end()) return fields_.push_back(std::move(field));
  *found = std::move(field);
}

bool Item::contains(std::string_view name) const {
  return std::ranges::find(fields_, name, &Field::name) != fields_.end();
}

Tensor Item::operator[](std::string_view name) const {
  const auto found = std::ranges::find(fields_, name, &Field::name);
  if (found == fields_.end())
    fail("Item: no field is named '{}'; it has {}", name, detail::field_names(fields_));
  return found->value;
}

const ItemBatch::Column& ItemBatch::column(std::string_view name) const {
  const auto found = std::ranges::find(columns_, name, &Column::name);
  if (found == columns_.end())
    fail("ItemBatch: no field is named '{}'; it has {}", name, detail::field_names(columns_));
  return *found;
}

Tensor ItemBatch::operator[](std::string_view name) const { return column(name).value; }

Tensor ItemBatch::lengths(std::string_view name) const {
  const Column& field = column(name);
  if (field.form == Form::stacked)
    fail("ItemBatch: '{}' has no lengths; name it in the option `padded` or `joined`", name);
  return Tensor::from(field.lengths, {size()}, field.value.device());
}

Tensor ItemBatch::offsets(std::string_view name) const {
  const Column& field = column(name);
  if (field.form != Form::joined)
    fail("ItemBatch: '{}' has no offsets; name it in the option `joined`", name);
  std::vector<int64_t> starts(field.lengths.size());
  std::exclusive_scan(field.lengths.begin(), field.lengths.end(), starts.begin(), int64_t{0});
  return Tensor::from(starts, {size()}, field.value.device());
}

Tensor ItemBatch::mask(std::string_view name) const { return mask_with(name, true); }

Tensor ItemBatch::padding_mask(std::string_view name) const { return mask_with(name, false); }

Tensor ItemBatch::mask_with(std::string_view name, bool own) const {
  const Column& field = column(name);
  if (field.form != Form::padded)
    fail("ItemBatch: '{}' has no mask; name it in the option `padded`", name);
  const int64_t longest = field.value.shape()[1];
  const Tensor result = Tensor::empty({size(), longest}, DType::boolean, Device::cpu());
  bool* next = result.output_data<bool>();
  for (const int64_t length : field.lengths)
    next = std::fill_n(std::fill_n(next, length, own), longest - length, !own);
  return result.to(field.value.device());
}

}  // namespace reel::io
