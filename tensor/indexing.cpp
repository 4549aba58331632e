#include <reel/backend/cpu/parallel.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/layout.h>

namespace reel {

Tensor detail::checked_indices(const char* op, const Tensor& indices, const char* item,
                               int64_t count, const char* units) {
  if (is_floating(indices.dtype()) || indices.dtype() == DType::boolean) {
    fail("{}: each {} must be an integer (u8, i32 or i64), but they are {}", op, item,
         indices.dtype());
  }
  Tensor wide = indices.to(DType::i64).contiguous();
  const auto* values = wide.data<int64_t>();
  for (int64_t i = 0; i < wide.numel(); ++i) {
    if (values[i] < 0 || values[i] >= count) {
      fail("{}: {} {} at position {} is out of range for {} {}; it must be in [0, {})", op, item,
           values[i], i, count, units, count);
    }
  }
  return wide;
}

Tensor take_rows(const Tensor& table, const Tensor& ids) {
  detail::require_defined("take_rows", table, "the table");
  detail::require_defined("take_rows", ids, "the tensor of ids");
  if (table.rank() == 0 || ids.rank() != 1) {
    detail::fail(
        "take_rows: got a table of shape {} and ids of shape {}; the table needs at least "
        "one axis, and the ids exactly one",
        table.shape(), ids.shape());
  }
  const Tensor rows = detail::checked_indices("take_rows", ids, "id", table.shape()[0], "rows");
  Shape shape = table.shape();
  shape[0] = rows.numel();
  Tensor result = Tensor::empty(shape, table.dtype(), table.device());
  if (result.numel() == 0) return result;

  const int64_t width = result.numel() / rows.numel();
  const detail::Layout row_layout(shape.part(1, shape.rank()), table.strides().subspan(1));
  const auto element = static_cast<int64_t>(size_of(table.dtype()));
  const auto* from = static_cast<const std::byte*>(table.raw_data());
  auto* to = static_cast<std::byte*>(result.mutable_raw_data());
  detail::parallel_for(rows.numel(), detail::grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::byte* row = from + rows.data<int64_t>()[i] * table.strides()[0] * element;
      detail::gather(table.dtype(), row, row_layout, 0, width, to + i * width * element);
    }
  });
  return result;
}

}  // namespace reel
