#include <reel/tensor/selected_rows.h>

#include <algorithm>
#include <ostream>

#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/indexing.h>

namespace reel {

using detail::fail;

SelectedRows::SelectedRows(int64_t height, const Tensor& rows, Tensor values) {
  detail::require_defined("SelectedRows", rows, "the tensor of row ids");
  if (height < 0 || rows.rank() != 1) {
    fail(
        "SelectedRows: got height {} and row ids of shape {}; the height must not be negative, "
        "and the ids need exactly one axis",
        height, rows.shape());
  }
  Tensor ids = detail::frozen_ids("SelectedRows", rows, height);
  const std::span<const int64_t> list = detail::ids_of(ids);
  const bool is_merged =
      std::adjacent_find(list.begin(), list.end(), std::greater_equal()) == list.end();
  assign(height, std::move(ids), std::move(values), is_merged);
}

void SelectedRows::assign(int64_t height, Tensor rows, Tensor values, bool is_merged) {
  detail::require_defined("SelectedRows", values, "the tensor of values");
  if (values.rank() == 0 || values.shape()[0] != rows.numel() || !is_floating(values.dtype())) {
    fail(
        "SelectedRows: got {} ids and {} values of shape {}; the values must be floats, with one "
        "row for each id",
        rows.numel(), values.dtype(), values.shape());
  }
  impl_ = detail::Ref<Impl>::adopt(new Impl);
  impl_->is_merged = is_merged;
  impl_->shape = values.shape();
  impl_->shape[0] = height;
  impl_->rows = std::move(rows);
  impl_->values = std::move(values);
}

void SelectedRows::Impl::destroy(Impl* impl) noexcept { delete impl; }

SelectedRows SelectedRows::with_values(Tensor values) const {
  SelectedRows result;
  result.assign(height(), rows(), std::move(values), is_merged());
  return result;
}

SelectedRows SelectedRows::merged() const { return is_merged() ? *this : merge_rows({this, 1}); }

Tensor SelectedRows::to_dense() const {
  const SelectedRows unique = merged();
  Tensor dense = Tensor::zeros(shape(), dtype());
  detail::put_rows(dense, detail::ids_of(unique.rows()), unique.values());
  return dense;
}

void SelectedRows::fail_undefined() {
  fail("SelectedRows: it is undefined; give it a value before using it");
}

Tensor take_rows(const SelectedRows& table, const Tensor& ids) {
  const Tensor wanted = detail::checked_row_ids(table.shape(), ids);
  const SelectedRows unique = table.merged();
  const std::span<const int64_t> listed = detail::ids_of(unique.rows());

  // Each id's place among the listed rows, or that of one row of zeros after them.
  const Tensor places = Tensor::empty_like(wanted);
  auto* place = places.mutable_data<int64_t>();
  for (const int64_t id : detail::ids_of(wanted)) {
    const auto found = std::lower_bound(listed.begin(), listed.end(), id);
    *place++ = found != listed.end() && *found == id ? found - listed.begin() : std::ssize(listed);
  }
  Shape shape = unique.values().shape();
  ++shape[0];
  const Tensor padded = Tensor::zeros(shape, table.dtype());
  padded.slice(0, 0, -1).copy_from(unique.values());
  return take_rows(padded, places);
}

std::string to_string(const SelectedRows& rows) {
  if (!rows.defined()) return to_string(Tensor());
  return fmt::format("selected rows of {}\n{}\n{}", rows.shape(), rows.rows(), rows.values());
}

std::ostream& operator<<(std::ostream& out, const SelectedRows& rows) {
  return out << to_string(rows);
}

}  // namespace reel
