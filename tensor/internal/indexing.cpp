#include <reel/tensor/internal/indexing.h>

#include <cstring>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/prefetch.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/layout.h>

namespace reel {
namespace detail {
namespace {

// Moves whole rows between a table of any strides and contiguous memory.
class RowCopier {
 public:
  explicit RowCopier(const Tensor& table)
      : dtype_(table.dtype()),
        width_(row_width(table.shape())),
        bytes_(static_cast<size_t>(width_) * size_of(dtype_)),
        stride_(static_cast<size_t>(table.strides()[0]) * size_of(dtype_)),
        layout_(table.shape().part(1, table.rank()), table.strides().subspan(1)) {}

  void take(const void* table, std::span<const int64_t> ids, void* packed) const {
    for_each(static_cast<const std::byte*>(table), ids, [&](const std::byte* row, size_t offset) {
      std::byte* to = static_cast<std::byte*>(packed) + offset;
      if (!layout_.is_contiguous()) return gather(dtype_, row, layout_, 0, width_, to);
      std::memcpy(to, row, bytes_);
    });
  }

  void put(void* table, std::span<const int64_t> ids, const void* packed) const {
    for_each(static_cast<std::byte*>(table), ids, [&](std::byte* row, size_t offset) {
      const std::byte* from = static_cast<const std::byte*>(packed) + offset;
      if (!layout_.is_contiguous()) return scatter(dtype_, row, layout_, 0, width_, from);
      std::memcpy(row, from, bytes_);
    });
  }

 private:
  template <class Byte, class Body>
  void for_each(Byte* table, std::span<const int64_t> ids, const Body& body) const {
    if (width_ == 0) return;
    parallel_for(std::ssize(ids), grain_for(width_), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (i + kPrefetchDistance < end) {
          prefetch_row(table + ids[i + kPrefetchDistance] * stride_, bytes_);
        }
        body(table + ids[i] * stride_, i * bytes_);
      }
    });
  }

  DType dtype_;
  int64_t width_;
  size_t bytes_, stride_;
  Layout layout_;
};

}  // namespace

Tensor checked_indices(const char* op, const Tensor& indices, const char* item, int64_t count,
                       const char* units) {
  if (is_floating(indices.dtype()) || indices.dtype() == DType::boolean) {
    fail("{}: each {} must be an integer, but they are {}", op, item, indices.dtype());
  }
  Tensor wide = indices.to(DType::i64).contiguous();
  REEL_ON_GPU(wide) {
    if (count > 0) return gpu::checked_indices(op, wide, item, count, units);
    return checked_indices(op, wide.to(Device::cpu()), item, count, units).to(wide.device());
  }
  const std::span<const int64_t> values = ids_of(wide);
  // The sign bit of either term shows a stray one, with no branch to keep the loop off vectors.
  uint64_t strays = 0;
  for (const uint64_t value : values) strays |= value | (static_cast<uint64_t>(count) - 1 - value);
  for (size_t i = 0; strays >> 63 != 0 && i < values.size(); ++i) {
    if (values[i] < 0 || values[i] >= count) {
      fail("{}: {} {} at position {} is out of range for {} {}; it must be in [0, {})", op, item,
           values[i], i, count, units, count);
    }
  }
  return wide;
}

Tensor checked_row_ids(const Shape& table, const Tensor& ids) {
  require_defined("take_rows", ids, "the tensor of ids");
  if (table.rank() == 0 || ids.rank() != 1) {
    fail(
        "take_rows: got a table of shape {} and ids of shape {}; the table needs at least "
        "one axis, and the ids exactly one",
        table, ids.shape());
  }
  return checked_indices("take_rows", ids, "id", table[0], "rows");
}

void require_ids_within_reach(const char* op, const Tensor& table, const Tensor& ids) {
  if (!ids.device().is_cpu()) require_same_device(op, table, ids);
}

Tensor frozen_ids(const char* op, const Tensor& ids, int64_t height) {
  require_defined(op, ids, "the tensor of ids");
  Tensor checked = checked_indices(op, ids, "id", height, "rows");
  if (!checked.is_read_only() || checked.is_borrowed()) {
    if (!checked.is_exclusive()) checked = checked.clone();
    TensorAccess::freeze(checked);
  }
  return checked.reshape({checked.numel()});
}

void put_rows(const Tensor& table, std::span<const int64_t> ids, const Tensor& values) {
  const Tensor packed = values.contiguous();
  RowCopier(table).put(table.output_bytes(), ids, packed.raw_data());
}

}  // namespace detail

Tensor take_rows(const Tensor& table, const Tensor& ids) {
  detail::require_defined("take_rows", table, "the table");
  const Tensor rows =
      detail::brought_to("take_rows", table, detail::checked_row_ids(table.shape(), ids));
  Shape shape = table.shape();
  shape[0] = rows.numel();
  Tensor result = Tensor::empty(shape, table.dtype(), table.device());
  REEL_ON_GPU(table) {
    detail::gpu::pick(table, 0, rows, result);
    return result;
  }
  detail::RowCopier(table).take(table.raw_data(), detail::ids_of(rows), result.output_bytes());
  return result;
}

}  // namespace reel
