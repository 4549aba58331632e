#include <reel/tensor/internal/map.h>

#include <reel/base/internal/integers.h>
#include <reel/base/pool.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

// Small enough for the gathered blocks of all operands to stay in the first-level cache.
constexpr int64_t kBlock = 512;

// Presents an operand to a kernel one block at a time, copying only what is not contiguous.
class BlockReader {
 public:
  void open(const Operand& operand, const Shape& shape) {
    tensor_ = operand.tensor;
    number_ = operand.number;
    if (tensor_ != nullptr) layout_ = Layout(shape, broadcast_strides(*tensor_, shape, "map"));
  }

  /// Whether `read` takes any count, and not just a block's.
  bool needs_no_buffer() const {
    return tensor_ == nullptr || (layout_.rank == 1 && layout_.run_stride() <= 1);
  }

  Source read(int64_t position, int64_t count) {
    if (tensor_ == nullptr) return {nullptr, number_};
    const DType dtype = tensor_->dtype();
    const bool within_run = position % layout_.run_length() + count <= layout_.run_length();
    if (!within_run || layout_.run_stride() > 1) {
      gather(dtype, tensor_->raw_data(), layout_, position, count, buffer_.data());
      return {buffer_.data(), 0};
    }
    const void* first = static_cast<const std::byte*>(tensor_->raw_data()) +
                        static_cast<size_t>(layout_.offset_of(position)) * size_of(dtype);
    if (layout_.run_stride() == 1) return {first, 0};
    return {nullptr, dtype == DType::f32 ? *static_cast<const float*>(first)
                                         : *static_cast<const double*>(first)};
  }

 private:
  alignas(kAlignment) std::array<std::byte, kBlock * sizeof(double)> buffer_;
  const Tensor* tensor_;
  double number_;
  Layout layout_;
};

}  // namespace

void map_in_blocks(MapKernel kernel, const Tensor& out, std::span<const Operand> operands) {
  const int64_t count = out.numel();
  auto* results = static_cast<std::byte*>(out.mutable_raw_data());
  parallel_for(ceil_div(count, kBlock), kGrain / kBlock, [&](int64_t begin, int64_t end) {
    const int64_t last = std::min(end * kBlock, count);
    int64_t step = last;
    std::array<BlockReader, kMaxOperands> readers;
    for (size_t i = 0; i < operands.size(); ++i) {
      readers[i].open(operands[i], out.shape());
      if (!readers[i].needs_no_buffer()) step = kBlock;
    }
    for (int64_t position = begin * kBlock; position < last; position += step) {
      const int64_t length = std::min(step, last - position);
      std::array<Source, kMaxOperands> sources;
      for (size_t i = 0; i < operands.size(); ++i) sources[i] = readers[i].read(position, length);
      void* block = results + static_cast<size_t>(position) * size_of(out.dtype());
      kernel(out.dtype(), block, sources.data(), length);
    }
  });
}

}  // namespace reel::detail
