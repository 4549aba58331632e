// Positions, block by block. No inner loop branches on its data, which is seldom predictable.

#include <reel/kernels/places.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/integers.h>

namespace reel::detail::cpu {
namespace {

void nest_by_blocks(const char* op, const Tensor& outer, const Tensor& indices, int64_t size,
                    const Tensor& positions) {
  const auto* given = indices.data<int64_t>();
  const auto* before = outer.defined() ? outer.data<int64_t>() : nullptr;
  auto* out = positions.output_data<int64_t>();
  std::atomic<bool> has_fault = false;
  parallel_for(indices.numel(), kGrain, [=, &has_fault](int64_t begin, int64_t end) {
    uint64_t largest = 0;
    for (int64_t i = begin; i < end; ++i) {
      const auto index = static_cast<uint64_t>(given[i] + (given[i] < 0 ? size : 0));
      largest = std::max(largest, index);
      out[i] = static_cast<int64_t>(index + (before == nullptr ? 0 : before[i] * size));
    }
    if (std::cmp_greater_equal(largest, size)) has_fault = true;
  });
  if (!has_fault) return;
  const auto* bad = std::find_if(given, given + indices.numel(),
                                 [&](int64_t index) { return index < -size || index >= size; });
  fail("{}: index {} at position {} is out of range for {} positions; it must be in [{}, {})", op,
       *bad, bad - given, size, -size, size);
}

void locate_by_blocks(const Layout& layout, const Tensor& positions, const Tensor& offsets) {
  const auto* given = positions.data<int64_t>();
  auto* out = offsets.output_data<int64_t>();
  parallel_for(positions.numel(), grain_for(8), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = layout.offset_of(given[i]);
  });
}

// Writes the coordinates of ascending positions. It divides only on reaching another row.
void write_coordinates(const Shape& shape, std::span<const int64_t> positions, int64_t* out) {
  const int last = shape.rank() - 1;
  const int64_t* sizes = shape.begin();
  const int64_t width = sizes[last];
  std::array<int64_t, kMaxRank> of_row{};
  int64_t row_start = 0;
  for (const int64_t position : positions) {
    if (position - row_start >= width) {
      int64_t row = position / width;
      row_start = row * width;
      for (int axis = last - 1; axis >= 0; row /= sizes[axis--]) of_row[axis] = row % sizes[axis];
    }
    for (int axis = 0; axis < last; ++axis) *out++ = of_row[axis];
    *out++ = position - row_start;
  }
}

Tensor find_by_blocks(const Tensor& mask) {
  constexpr int64_t kBlock = 2048;
  const auto* flags = static_cast<const uint8_t*>(mask.raw_data());
  const int64_t size = mask.numel();
  const int64_t blocks = ceil_div(size, kBlock);
  const auto end_of = [=](int64_t block) { return std::min(size, (block + 1) * kBlock); };
  ScratchVector<int64_t> starts(blocks + 1);
  parallel_for(blocks, grain_for(kBlock / 8), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      uint16_t count = 0;
      for (int64_t i = block * kBlock, stop = end_of(block); i < stop; ++i) count += flags[i] != 0;
      starts[block + 1] = count;
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  Tensor coordinates = Tensor::empty({starts.back(), mask.rank()}, DType::i64, mask.device());
  auto* out = coordinates.output_data<int64_t>();
  parallel_for(blocks, grain_for(kBlock), [&](int64_t begin, int64_t end) {
    std::array<int64_t, kBlock> found;
    for (int64_t block = begin; block < end; ++block) {
      if (starts[block] == starts[block + 1]) continue;
      size_t count = 0;
      for (int64_t i = block * kBlock, stop = end_of(block); i < stop; ++i) {
        found[count] = i;
        count += flags[i] != 0;
      }
      if (mask.rank() == 1) {
        std::copy_n(found.begin(), count, out + starts[block]);
      } else {
        write_coordinates(mask.shape(), {found.data(), count}, out + starts[block] * mask.rank());
      }
    }
  });
  return coordinates;
}

// Several searches take each step together, so that their loads overlap.
template <class T>
void bisect_rows(const Bisection& p) {
  constexpr int64_t kTogether = 16;
  const int64_t length = p.sorted.shape()[-1];
  const T* values = p.values.data<T>();
  auto* ranks = p.ranks.output_data<int64_t>();
  parallel_for(p.values.numel(), grain_for(16), [&](int64_t begin, int64_t end) {
    const bool with_equals = p.with_equals;
    for (int64_t first = begin, count = 0; first < end; first += count) {
      const T* row = p.sorted.data<T>() + first / p.values_in_row * length;
      count = std::min({kTogether, end - first, p.values_in_row - first % p.values_in_row});
      std::array<int64_t, kTogether> low{};
      const auto passes = [&](int64_t i, int64_t ahead) {
        return counts_towards_rank(row[low[i] + ahead], values[first + i], with_equals);
      };
      for (int64_t left = length; left > 1; left -= left / 2) {
        for (int64_t i = 0; i < count; ++i) low[i] += left / 2 * passes(i, left / 2 - 1);
      }
      for (int64_t i = 0; i < count; ++i) ranks[first + i] = low[i] + passes(i, 0);
    }
  });
}

void bisect_by_blocks(const Bisection& p) {
  visit_among(TypeList<float, double, int64_t>(), p.values.dtype(),
              [&]<class T>() { bisect_rows<T>(p); });
}

}  // namespace

extern const PlacesMethod kPlacesByBlocks{"place_blocks",   nullptr,        nest_by_blocks,
                                          locate_by_blocks, find_by_blocks, bisect_by_blocks};

}  // namespace reel::detail::cpu
