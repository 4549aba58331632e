#include <reel/tensor/internal/map.h>

#include <optional>

#include <reel/backend/scratch.h>
#include <reel/base/internal/integers.h>
#include <reel/base/pool.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

// Small enough for the gathered blocks of all operands to stay in the first-level cache.
constexpr int64_t kBlock = 1024;

// Presents an operand to a kernel one block at a time, copying only what is not contiguous.
class BlockReader {
 public:
  void open(const Operand& operand, const Shape& shape) {
    tensor_ = operand.tensor;
    number_ = operand.number;
    if (tensor_ != nullptr) layout_ = Layout(shape, broadcast_strides(*tensor_, shape, "map"));
  }

  /// Of one that needs a buffer.
  int64_t block() const { return best_block(layout_, kBlock); }

  /// Whether `read` takes any count, and not just a block's.
  bool needs_no_buffer() const {
    return tensor_ == nullptr || (layout_.rank == 1 && layout_.run_stride() <= 1);
  }

  Source read(int64_t position, int64_t count) {
    if (tensor_ == nullptr) return {nullptr, number_};
    if (layout_.run_stride() != 0 || !is_within_run(position, count)) {
      return {read_array(position, count), 0};
    }
    const void* first = address_of(position);
    return {nullptr, tensor_->dtype() == DType::f32 ? *static_cast<const float*>(first)
                                                    : *static_cast<const double*>(first)};
  }

  /// Of a tensor of any dtype.
  const void* read_array(int64_t position, int64_t count) {
    if (layout_.run_stride() == 1 && is_within_run(position, count)) return address_of(position);
    // A row that is broadcast downwards gives the same block over and over.
    if (layout_.rank == 2 && layout_.strides[0] == 0) position %= layout_.run_length();
    if (position == held_position_ && count <= held_count_) return buffer();
    if (count > kBlock && count > room_) long_buffer_.emplace(room_ = count);
    held_position_ = position;
    held_count_ = count;
    gather(tensor_->dtype(), tensor_->raw_data(), layout_, position, count, buffer());
    return buffer();
  }

 private:
  void* buffer() { return long_buffer_ ? long_buffer_->data() : buffer_.data(); }
  bool is_within_run(int64_t position, int64_t count) const {
    return position % layout_.run_length() + count <= layout_.run_length();
  }
  const void* address_of(int64_t position) const {
    return static_cast<const std::byte*>(tensor_->raw_data()) +
           static_cast<size_t>(layout_.offset_of(position)) * size_of(tensor_->dtype());
  }

  alignas(kAlignment) std::array<double, kBlock> buffer_;
  std::optional<ScratchArray<double>> long_buffer_;
  int64_t room_ = 0, held_position_ = 0, held_count_ = 0;
  const Tensor* tensor_;
  double number_;
  Layout layout_;
};

}  // namespace

void map_in_blocks(MapKernel kernel, const Tensor& out, std::span<const Operand> operands) {
  const int64_t count = out.numel();
  auto* results = static_cast<std::byte*>(out.output_bytes());
  if (count == 0) return;
  int64_t block = 0;
  for (const Operand& operand : operands) {
    BlockReader reader;
    reader.open(operand, out.shape());
    if (!reader.needs_no_buffer()) block = std::max(block, reader.block());
  }
  const int64_t unit = block == 0 ? kBlock : block;
  parallel_for(ceil_div(count, unit), grain_for(unit), [&](int64_t begin, int64_t end) {
    const int64_t last = std::min(end * unit, count);
    const int64_t step = block == 0 ? last : block;
    std::array<BlockReader, kMaxOperands> readers;
    for (size_t i = 0; i < operands.size(); ++i) readers[i].open(operands[i], out.shape());
    for (int64_t position = begin * unit; position < last; position += step) {
      const int64_t length = std::min(step, last - position);
      std::array<Source, kMaxOperands> sources;
      for (size_t i = 0; i < operands.size(); ++i) sources[i] = readers[i].read(position, length);
      kernel(out.dtype(), results + static_cast<size_t>(position) * size_of(out.dtype()),
             sources.data(), length);
    }
  });
}

void map_arrays(const Tensor& out, std::initializer_list<const Tensor*> inputs,
                ArrayKernel kernel) {
  auto* results = static_cast<std::byte*>(out.output_bytes());
  parallel_for(out.numel(), kGrain, [&](int64_t begin, int64_t end) {
    std::array<BlockReader, kMaxOperands> readers;
    for (size_t i = 0; i < inputs.size(); ++i) readers[i].open(*inputs.begin()[i], out.shape());
    for (int64_t position = begin; position < end; position += kBlock) {
      const int64_t length = std::min(kBlock, end - position);
      std::array<const void*, kMaxOperands> arrays;
      for (size_t i = 0; i < inputs.size(); ++i)
        arrays[i] = readers[i].read_array(position, length);
      kernel(results + static_cast<size_t>(position) * size_of(out.dtype()), arrays.data(), length);
    }
  });
}

}  // namespace reel::detail
