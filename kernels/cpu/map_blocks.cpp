// Element-wise functions of any strides and dtypes, one block at a time.

#include <reel/backend/cpu/parallel.h>
#include <reel/base/internal/integers.h>
#include <reel/kernels/cpu/blocks.h>

namespace reel::detail::cpu {
namespace {

BlockPlaces places_of(const Tensor& x, const Shape& shape) {
  return {static_cast<std::byte*>(const_cast<void*>(x.raw_data())),
          x.dtype(),
          {shape, broadcast_strides(x, shape, "map")}};
}

// The length that suits the operands which are gathered.
int64_t block_length(const MapProblem& p) {
  const auto usual = static_cast<int64_t>(kMapBlockBytes / size_of(p.computed));
  int64_t length = 0;
  for (const Operand& operand : p.operands) {
    if (operand.tensor == nullptr) continue;
    const Layout layout = places_of(*operand.tensor, p.out.shape()).layout;
    if (layout.rank > 1) length = std::max(length, best_block(layout, usual));
  }
  return length == 0 ? usual : length;
}

void map_in_blocks(const MapProblem& p) {
  p.out.output_bytes();
  const int64_t count = p.out.numel();
  const int64_t block = block_length(p);
  parallel_for(ceil_div(count, block), grain_for(block), [&](int64_t begin, int64_t end) {
    std::array<BlockReader, kMaxOperands> readers;
    std::array<Source, kMaxOperands> sources;
    for (size_t i = 0; i < p.operands.size(); ++i) {
      sources[i] = {nullptr, p.operands[i].number};
      if (const Tensor* x = p.operands[i].tensor)
        readers[i].open(places_of(*x, p.out.shape()), p.shown_as(i), p.kernels.takes_numbers);
    }
    BlockWriter writer;
    writer.open(places_of(p.out, p.out.shape()), p.written_as());
    for (int64_t position = begin * block; position < end * block; position += block) {
      const int64_t length = std::min(block, count - position);
      for (size_t i = 0; i < p.operands.size(); ++i) {
        if (p.operands[i].tensor != nullptr) sources[i] = readers[i].read(position, length);
      }
      writer.write(position, length,
                   [&](void* out) { p.kernels.on_cpu(p.computed, out, sources.data(), length); });
    }
  });
}

}  // namespace

extern const MapMethod kMapInBlocks{"blocks", nullptr, map_in_blocks};

}  // namespace reel::detail::cpu
