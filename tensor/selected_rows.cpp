#include <reel/tensor/selected_rows.h>

#include <algorithm>
#include <mutex>
#include <ostream>

#include <reel/backend/internal/visit.h>
#include <reel/base/internal/mutex.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/row_recipe.h>
#include <reel/tensor/internal/stored_rows.h>
#include <reel/tensor/internal/sums.h>

namespace reel {

using detail::fail;
using detail::StoredRows;

namespace {

detail::Mutex& writing_out() {
  static detail::Mutex mutex;
  return mutex;
}

bool are_unique_and_ascending(std::span<const int64_t> ids) {
  return std::adjacent_find(ids.begin(), ids.end(), std::greater_equal()) == ids.end();
}

// Where each id is among `sorted` ones, or their count if it is not.
Tensor places_of(const Tensor& ids, const Tensor& sorted) {
  REEL_ON_GPU(ids) return detail::gpu::places_of(ids, sorted);
  const std::span<const int64_t> listed = detail::ids_of(sorted);
  Tensor places = Tensor::empty_like(ids);
  auto* place = places.output_data<int64_t>();
  for (const int64_t id : detail::ids_of(ids)) {
    const auto found = std::lower_bound(listed.begin(), listed.end(), id);
    *place++ = found != listed.end() && *found == id ? found - listed.begin() : std::ssize(listed);
  }
  return places;
}

}  // namespace

SelectedRows::SelectedRows(int64_t height, const Tensor& rows, Tensor values) {
  detail::require_defined("SelectedRows", rows, "the tensor of row ids");
  if (height < 0 || rows.rank() != 1) {
    fail(
        "SelectedRows: got height {} and row ids of shape {}; the height must not be negative, "
        "and the ids need exactly one axis",
        height, rows.shape());
  }
  Tensor ids = detail::frozen_ids("SelectedRows", rows, height);
  detail::require_defined("SelectedRows", values, "the tensor of values");
  const bool is_merged =
      ids.numel() <= 1 || (ids.device().is_cpu() && are_unique_and_ascending(detail::ids_of(ids)));
  ids = detail::brought_to("SelectedRows", values, ids);
  detail::TensorAccess::freeze(ids);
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
  detail::require_same_device("SelectedRows", values, rows);
  impl_ = detail::Ref<Impl>::adopt(new Impl);
  impl_->is_merged = is_merged;
  impl_->shape = values.shape();
  impl_->shape[0] = height;
  impl_->rows = std::move(rows);
  impl_->values = std::move(values);
}

void SelectedRows::Impl::destroy(Impl* impl) noexcept {
  delete impl->recipe;
  delete impl;
}

bool SelectedRows::is_exclusive() const {
  return impl().has_one_owner() &&
         (StoredRows::recipe(*this) != nullptr || StoredRows::values(*this).is_exclusive());
}

SelectedRows SelectedRows::with_values(Tensor values) const {
  SelectedRows result;
  result.assign(height(), rows(), std::move(values), is_merged());
  return result;
}

const SelectedRows::Impl& SelectedRows::written_out() const {
  const auto known = [&](const SelectedRows& offer) -> const Impl* {
    const std::scoped_lock lock(writing_out());
    if (!impl_->written_out) impl_->written_out = offer.impl_;
    return impl_->written_out.get();
  };
  if (const Impl* done = known({})) return *done;
  SelectedRows listed;
  if (impl_->recipe != nullptr) {
    listed.assign(height(), impl_->rows, impl_->recipe->write_out(), is_merged());
  } else {
    const Tensor ids = impl_->rows.to(Device::cpu());
    const int64_t count = ids.numel() - std::ranges::count(detail::ids_of(ids), height());
    listed.assign(height(), impl_->rows.slice(0, 0, count), impl_->values.slice(0, 0, count), true);
  }
  return *known(listed);
}

const detail::RowRecipe* StoredRows::recipe(const SelectedRows& rows) {
  if (rows.impl().recipe == nullptr) return nullptr;
  const std::scoped_lock lock(writing_out());
  return rows.impl_->written_out ? nullptr : rows.impl_->recipe;
}

SelectedRows StoredRows::by_recipe(int64_t height, Tensor ids, detail::RowRecipe recipe) {
  SelectedRows result;
  result.impl_ = detail::Ref<SelectedRows::Impl>::adopt(new SelectedRows::Impl);
  SelectedRows::Impl& impl = *result.impl_;
  detail::TensorAccess::freeze(ids);
  impl.is_merged = recipe.is_a_merge();
  impl.rows = std::move(ids);
  impl.values = recipe.sources.front();
  impl.shape = impl.values.shape();
  impl.shape[0] = height;
  impl.recipe = new detail::RowRecipe(std::move(recipe));
  return result;
}

SelectedRows StoredRows::padded(int64_t height, Tensor ids, Tensor values) {
  detail::TensorAccess::freeze(ids);
  SelectedRows result;
  result.assign(height, std::move(ids), std::move(values), /*is_merged=*/true);
  result.impl_->is_padded = true;
  return result;
}

SelectedRows StoredRows::with_values(const SelectedRows& rows, Tensor values) {
  return rows.impl().is_padded ? padded(rows.height(), ids(rows), std::move(values))
                               : rows.with_values(std::move(values));
}

SelectedRows SelectedRows::merged() const { return is_merged() ? *this : merge_rows({this, 1}); }

Tensor SelectedRows::to_dense() const {
  const SelectedRows unique = merged();
  REEL_ON_GPU(unique) {
    const Tensor sums = Tensor::zeros(shape(), detail::widened(dtype()), device());
    detail::add_merged_rows_into(sums, unique);
    return sums.to(dtype());
  }
  Tensor dense = Tensor::zeros(shape(), dtype(), device());
  detail::put_rows(dense, detail::ids_of(unique.rows()), unique.values());
  return dense;
}

void SelectedRows::fail_undefined() {
  fail("SelectedRows: it is undefined; give it a value before using it");
}

Tensor take_rows(const SelectedRows& table, const Tensor& ids) {
  const SelectedRows unique = table.merged();
  const Tensor& values = StoredRows::values(unique);
  const Tensor wanted =
      detail::brought_to("take_rows", values, detail::checked_row_ids(table.shape(), ids));
  // An id that is not listed gets the row of zeros after them.
  Shape shape = values.shape();
  ++shape[0];
  const Tensor extended = Tensor::zeros(shape, table.dtype(), table.device());
  extended.slice(0, 0, -1).copy_from(values);
  return take_rows(extended, places_of(wanted, StoredRows::ids(unique)));
}

std::string to_string(const SelectedRows& rows) {
  if (!rows.defined()) return to_string(Tensor());
  return fmt::format("selected rows of {}\n{}\n{}", rows.shape(), rows.rows(), rows.values());
}

std::ostream& operator<<(std::ostream& out, const SelectedRows& rows) {
  return out << to_string(rows);
}

}  // namespace reel
