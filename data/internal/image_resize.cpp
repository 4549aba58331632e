// Pretrained models have seen images that Pillow resized, so this has its arithmetic: the width
// goes first, weights are fixed-point numbers, and each pass rounds to bytes. Unlike `interpolate`,
// it needs no copy of a photograph in floats.
//
// A pass takes a band of rows and transposes it, so that each column is a vector and each result a
// sum of a few vectors. It leaves its results transposed, and the second pass turns them back.

#include <reel/data/internal/image_resize.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <reel/backend/cpu/simd.h>
#include <reel/backend/scratch.h>
#include <reel/base/internal/integers.h>

namespace reel::detail {
namespace {

constexpr int kPixelWeightBits = 22;
constexpr int64_t kBandRows = 32;
constexpr int64_t kTileColumns = 16;
using PixelTile = std::array<uint8_t, kBandRows * kTileColumns>;

double pixel_weight(double distance, bool is_cubic) {
  const double d = std::abs(distance);
  if (!is_cubic) return std::max(1 - d, 0.0);
  if (d < 1) return (1.5 * d - 2.5) * d * d + 1;
  return d < 2 ? -0.5 * (d - 1) * (d - 2) * (d - 2) : 0;
}

// Along one axis, each result is a weighted sum of a run of sources.
struct PixelFilter {
  struct Run {
    int64_t first, count;
  };

  PixelFilter(int64_t source_count, int64_t results, bool is_cubic) : sources(source_count) {
    const double scale = static_cast<double>(sources) / static_cast<double>(results);
    const double stretch = std::max(scale, 1.0);
    const double reach = (is_cubic ? 2 : 1) * stretch;
    ScratchVector<double> exact;
    for (int64_t result = 0; result < results; ++result) {
      const double center = (result + 0.5) * scale;
      const int64_t first = std::max<int64_t>(0, std::floor(center - reach + 0.5));
      const int64_t end = std::min<int64_t>(sources, std::floor(center + reach + 0.5));
      runs.push_back({first, end - first});
      exact.clear();
      for (int64_t source = first; source < end; ++source)
        exact.push_back(pixel_weight((source - center + 0.5) / stretch, is_cubic));
      const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
      for (const double weight : exact)
        weights.push_back(std::lround(weight / total * (1 << kPixelWeightBits)));
    }
  }

  int64_t sources;
  ScratchVector<Run> runs;
  ScratchVector<int32_t> weights;  // Of each run in turn.
};

// Interleaving the two halves rotates the bits of each byte's place by one.
PixelTile riffled(const PixelTile& tile) {
  PixelTile result;
  for (size_t i = 0; i < tile.size() / 2; ++i) {
    result[2 * i] = tile[i];
    result[2 * i + 1] = tile[tile.size() / 2 + i];
  }
  return result;
}

// Writes [width rounded up to tiles, kBandRows]. Lanes past the last row repeat it.
void transpose_band(const uint8_t* x, int64_t stride, int64_t rows, int64_t width,
                    uint8_t* columns) {
  simd::autovectorize([=] {
    PixelTile tile{};
    for (int64_t left = 0; left < width; left += kTileColumns) {
      for (int64_t row = 0; row < kBandRows; ++row) {
        const uint8_t* from = x + std::min(row, rows - 1) * stride + left;
        if (left + kTileColumns <= width) {
          std::memcpy(&tile[row * kTileColumns], from, kTileColumns);
        } else {
          simd::copy_fewer_than<kTileColumns>(from, &tile[row * kTileColumns], width - left);
        }
      }
      const PixelTile turned = riffled(riffled(riffled(riffled(riffled(tile)))));
      std::memcpy(columns + left * kBandRows, turned.data(), turned.size());
    }
  });
}

// Writes `count` bytes for each result, `pitch` apart.
void filter_band(const PixelFilter& filter, const uint8_t* columns, int64_t count, uint8_t* y,
                 int64_t pitch) {
  simd::autovectorize([=, &filter] {
    const int32_t* weight = filter.weights.data();
    uint8_t* to = y;
    for (const PixelFilter::Run run : filter.runs) {
      std::array<int32_t, kBandRows> sums;
      sums.fill(1 << (kPixelWeightBits - 1));
      for (int64_t source = run.first; source < run.first + run.count; ++source, ++weight) {
        const uint8_t* column = columns + source * kBandRows;
#pragma GCC unroll 1  // Unrolled first, it would be vectorized across the sources.
        for (int64_t i = 0; i < kBandRows; ++i) sums[i] += *weight * column[i];
      }
      std::array<uint8_t, kBandRows> bytes;
      for (int64_t i = 0; i < kBandRows; ++i)
        bytes[i] = static_cast<uint8_t>(std::clamp(sums[i] >> kPixelWeightBits, 0, 255));
      if (count == kBandRows) {
        std::memcpy(to, bytes.data(), kBandRows);
      } else {
        simd::copy_fewer_than<kBandRows>(bytes.data(), to, count);
      }
      to += pitch;
    }
  });
}

// From x [rows, sources], whose rows are `stride` apart, to a contiguous y [results, rows].
void filter_rows(const PixelFilter& filter, const uint8_t* x, int64_t stride, int64_t rows,
                 uint8_t* y) {
  const ScratchArray<uint8_t> columns(round_up(filter.sources, kTileColumns) * kBandRows);
  for (int64_t top = 0; top < rows; top += kBandRows) {
    const int64_t count = std::min(kBandRows, rows - top);
    transpose_band(x + top * stride, stride, count, filter.sources, columns.data());
    filter_band(filter, columns.data(), count, y + top, rows);
  }
}

}  // namespace

Tensor resized_image(const Tensor& image, int64_t height, int64_t width, bool is_cubic) {
  const Tensor x = image.strides()[2] == 1 ? image : image.contiguous();
  const int64_t channels = x.shape()[0];
  const int64_t length = x.shape()[1];
  const PixelFilter across(x.shape()[2], width, is_cubic);
  const PixelFilter down(length, height, is_cubic);
  const Tensor halfway = Tensor::empty({width, length}, DType::u8, Device::cpu());
  Tensor y = Tensor::empty({channels, height, width}, DType::u8, Device::cpu());
  for (int64_t c = 0; c < channels; ++c) {
    filter_rows(across, x.data<uint8_t>() + c * x.strides()[0], x.strides()[1], length,
                halfway.output_data<uint8_t>());
    filter_rows(down, halfway.data<uint8_t>(), length, width,
                y.output_data<uint8_t>() + c * height * width);
  }
  return y;
}

}  // namespace reel::detail
