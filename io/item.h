#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <reel/tensor/tensor.h>

namespace reel::detail {
class Collator;
}

namespace reel::io {

/// A tensor with a name. A number or a vector of them becomes one on the CPU: i64 for integers, f32
/// for floats and boolean for bools. For another dtype, give a tensor.
struct Field {
  Field(std::string key, Tensor tensor) : name(std::move(key)), value(std::move(tensor)) {}
  template <Arithmetic T>
  Field(std::string key, T number)
      : Field(std::move(key), tensor_of<T>(std::initializer_list<T>{number}, {})) {}
  template <Arithmetic T>
  Field(std::string key, const std::vector<T>& numbers)
      : Field(std::move(key), tensor_of<T>(numbers, {std::ssize(numbers)})) {}

  std::string name;  ///< As given to `operator[]` of an item or a batch.
  Tensor value;      ///< Shared, and not copied.

 private:
  template <class T, class Numbers>
  static Tensor tensor_of(const Numbers& numbers, const Shape& shape) {
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
    using Stored = std::conditional_t<std::is_same_v<T, bool>, bool, Wide>;
    Tensor tensor = Tensor::empty(shape, dtype_of<Stored>(), Device::cpu());
    auto* next = tensor.output_data<Stored>();
    for (const T number : numbers) *next++ = static_cast<Stored>(number);
    return tensor;
  }
};

/// One sample of a data set, as in `Item{{"image", pixels}, {"label", 3}}`.
class Item {
 public:
  Item() = default;
  /// Throws for a name that comes twice, and for an undefined tensor.
  Item(std::initializer_list<Field> fields);

  /// Adds a field, or replaces the one of that name. The value is anything that a Field takes.
  template <class Value>
  void set(std::string name, Value&& value) {
    put(Field(std::move(name), std::forward<Value>(value)));
  }
  /// Whether it has a field of that name.
  bool contains(std::string_view name) const;
  /// Throws, with the names that there are, if that is none of them.
  Tensor operator[](std::string_view name) const;

  /// The fields, in the order in which they were added.
  std::vector<Field>::const_iterator begin() const { return fields_.begin(); }
  std::vector<Field>::const_iterator end() const { return fields_.end(); }

 private:
  friend detail::Collator;
  void put(Field field);

  std::vector<Field> fields_;
};

/// The fields of N items, as fresh tensors that the caller may keep or change. All are on the
/// loader's device.
class ItemBatch {
 public:
  /// N, which is this shard's part of the batch size, or less at the end of an epoch.
  int64_t size() const { return std::ssize(indices_); }
  /// Which items of the data set these are.
  const std::vector<int64_t>& indices() const& { return indices_; }
  std::vector<int64_t> indices() && { return std::move(indices_); }

  /// A field as [N, ...]. One that is padded is [N, the greatest length, ...], and one that is
  /// joined is [the sum of the lengths, ...].
  Tensor operator[](std::string_view name) const;

  /// Of a padded or a joined field: each item's first size, as i64 [N].
  Tensor lengths(std::string_view name) const;
  /// Of a joined field: where each item starts, as i64 [N] for `embedding_bag`.
  Tensor offsets(std::string_view name) const;
  /// Of a padded field: booleans [N, the greatest length] that are true for the items' own values.
  Tensor mask(std::string_view name) const;
  /// The opposite, which is true for padding, as a `key_padding_mask` is.
  Tensor padding_mask(std::string_view name) const;

 private:
  friend detail::Collator;

  enum class Form { stacked, padded, joined };
  struct Column {
    std::string name;
    Form form;
    Tensor value;
    std::vector<int64_t> lengths;
  };

  const Column& column(std::string_view name) const;
  Tensor mask_with(std::string_view name, bool own) const;

  std::vector<int64_t> indices_;
  std::vector<Column> columns_;
};

}  // namespace reel::io
