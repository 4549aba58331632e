#pragma once

#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>

#include <reel/backend/memory.h>
#include <reel/tensor/tensor.h>

namespace reel {
namespace detail {
struct RowRecipe;
struct StoredRows;
}  // namespace detail

/// Some rows of a [height, ...] tensor whose other rows are zero. Row ids may repeat, and then
/// their values add up. Like a Tensor it is a handle, and shares the memory of its values.
class SelectedRows {
 public:
  /// Undefined: every use but `defined` and printing throws.
  SelectedRows() = default;
  /// `rows` is a vector of integers in [0, height), which is copied. `values` are floats, with one
  /// row along their first axis for each id.
  SelectedRows(int64_t height, const Tensor& rows, Tensor values);

  /// False if it was made by default or moved from.
  bool defined() const { return static_cast<bool>(impl_); }
  /// The rows of the tensor that it stands for, listed or not.
  int64_t height() const { return shape()[0]; }
  /// Contiguous i64, read-only, and on the device of the values. After a merge on a GPU, the first
  /// call of either of these two waits for it, to learn how many rows there are.
  const Tensor& rows() const { return (impl().is_padded ? written_out() : impl()).rows; }
  const Tensor& values() const { return shown().values; }
  /// Of the tensor that it stands for.
  const Shape& shape() const { return impl().shape; }
  DType dtype() const { return impl().values.dtype(); }
  Device device() const { return impl().values.device(); }

  /// Whether its ids are unique and ascending. Ids that were given on a GPU count as not.
  bool is_merged() const { return impl().is_merged; }
  /// Itself if it is merged, and else as `merge_rows` gives it.
  SelectedRows merged() const;
  /// The tensor that it stands for, in new memory.
  Tensor to_dense() const;

  /// The same ids with other values, of any float dtype and row shape.
  SelectedRows with_values(Tensor values) const;

  /// Whether its values are contiguous and can be overwritten unnoticed.
  bool is_exclusive() const;

 private:
  friend detail::StoredRows;

  struct Impl : detail::RefCounted, detail::Pooled {
    static void destroy(Impl* impl) noexcept;

    bool is_merged = false, is_padded = false;
    Tensor rows, values;  // Under a recipe, the values are just what that reads first.
    Shape shape;
    const detail::RowRecipe* recipe = nullptr;  // Its own.
    mutable detail::Ref<Impl> written_out;      // Without padding or a recipe.
    uint64_t modest_at_version = UINT64_MAX;
  };

  void assign(int64_t height, Tensor rows, Tensor values, bool is_merged);
  const Impl& impl() const {
    if (!impl_) fail_undefined();
    return *impl_;
  }
  const Impl& shown() const {
    return impl().is_padded || impl().recipe != nullptr ? written_out() : impl();
  }
  const Impl& written_out() const;
  [[noreturn]] static void fail_undefined();

  detail::Ref<Impl> impl_;
};

/// The sum of `parts`, which have one shape, dtype and device, with unique and ascending ids. It
/// takes time linear in their rows. Each id's rows are summed from the left in the order given, so
/// the bits do not depend on the thread count; f16 and bf16 are summed in f32 and rounded once.
SelectedRows merge_rows(std::span<const SelectedRows> parts);

/// The rows at `ids` of the tensor that `table` stands for.
Tensor take_rows(const SelectedRows& table, const Tensor& ids);

/// The shape, then the ids and the values.
std::string to_string(const SelectedRows& rows);
std::ostream& operator<<(std::ostream& out, const SelectedRows& rows);

}  // namespace reel
