#pragma once

#include <array>
#include <span>

#include <reel/backend/cpu/parallel.h>
#include <reel/tensor/tensor.h>

// The driver of element-wise kernels. It deals with broadcasting, strides and threads, so that a
// kernel only ever sees contiguous arrays and repeated numbers.
namespace reel::detail {

/// One input as a kernel sees it: an array, or where that is null, one number for all elements.
struct Source {
  const void* array;
  double number;
};

/// Writes `count` elements of f32 or f64. `out` may be one of the inputs' arrays.
using MapKernel = void (*)(DType dtype, void* out, const Source* inputs, int64_t count);

/// One input as a caller gives it. The tensor is borrowed.
struct Operand {
  Operand(double value = 0) : number(value) {}
  Operand(const Tensor& values) : tensor(&values) {}

  const Tensor* tensor = nullptr;
  double number = 0;
};

inline constexpr size_t kMaxOperands = 4;

void map_in_blocks(MapKernel kernel, const Tensor& out, std::span<const Operand> operands);

/// Likewise for inputs of any dtypes, which the kernel gets as arrays, in their order.
using ArrayKernel = FunctionRef<void(void* out, const void* const* inputs, int64_t count)>;
void map_arrays(const Tensor& out, std::initializer_list<const Tensor*> inputs, ArrayKernel kernel);

/// Fills contiguous `out`. Each tensor has its dtype and broadcasts to its shape, and either is
/// `out` itself or does not overlap it.
template <size_t Count>
[[gnu::always_inline]] inline void map(MapKernel kernel, const Tensor& out,
                                       const std::array<Operand, Count>& operands) {
  static_assert(Count <= kMaxOperands);
  const int64_t count = out.numel();
  if (count >= 2 * kGrain) return map_in_blocks(kernel, out, operands);
  std::array<Source, Count> sources;
  for (size_t i = 0; i < Count; ++i) {
    const Tensor* tensor = operands[i].tensor;
    if (tensor != nullptr && (!tensor->is_contiguous() || tensor->numel() != count)) {
      return map_in_blocks(kernel, out, operands);
    }
    sources[i] = {tensor == nullptr ? nullptr : tensor->raw_data(), operands[i].number};
  }
  kernel(out.dtype(), out.output_bytes(), sources.data(), count);
}

}  // namespace reel::detail
