// A block of points is located on vectors. Each channel then goes through that table on scalars,
// since its pixels may be anywhere.

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/base/internal/integers.h>
#include <reel/kernels/grid_sample.h>

namespace reel::detail::cpu {
namespace {

constexpr int64_t kGridBlock = 64;

template <class T>
using GridColumn = std::array<T, kGridBlock>;

// Images or samples, in a format.
template <class T>
struct GridPlanes {
  GridPlanes(const Tensor& x, T* data)
      : first(data),
        channels(x.shape()[1]),
        size(volume(spatial_sizes(x.shape()))),
        step(x.is_contiguous() ? 1 : channels) {}

  T* at(int64_t image, int64_t channel, int64_t place = 0) const {
    return first + image * channels * size + channel * (step == 1 ? size : 1) + place * step;
  }

  T* first;
  int64_t channels, size;
  int64_t step;  // From one place of a plane to the next.
};

// The cells of a block of points of one image.
template <class T, int Rank>
struct GridCells {
  static constexpr int kCorners = 1 << Rank;
  using Corners = std::array<GridColumn<T>, kCorners>;

  GridCells(const GridProblem& p, int64_t step, int64_t of_image, int64_t block)
      : image(of_image),
        start(block * kGridBlock),
        count(std::min(kGridBlock, p.points() - start)) {
    const T* grid = p.grid.data<T>() + (image * p.points() + start) * Rank;
    simd::vectorize<T>([=, this, sampler = p.sampler]<class V>() {
      std::array<GridColumn<T>, Rank> coordinates;
      for (int64_t i = 0; i < count; ++i)
        simd::unroll<Rank>([&](int axis) { coordinates[axis][i] = grid[i * Rank + axis]; });
      for (int axis = 0; axis < Rank; ++axis) {
        std::fill(coordinates[axis].begin() + count, coordinates[axis].end(), 0);
        locate<V>(sampler, axis, coordinates[axis]);
      }
      for (int64_t i = 0; i < kGridBlock; ++i) {
        const auto along = [&](int axis) { return static_cast<int32_t>(axes[axis].first[i]); };
        const int64_t row = (Rank == 2 ? 0 : along(Rank - 1) * sampler.sizes[1]) + along(1);
        offsets[i] = (row * sampler.sizes[0] + along(0)) * step;
      }
    });
    for (int corner = 0; corner < kCorners; ++corner)
      distances[corner] = p.sampler.distance_of(corner) * step;
  }

  template <class V>
  void locate(const GridSampler& sampler, int axis, const GridColumn<T>& coordinates) {
    for (int64_t i = 0; i < kGridBlock; i += V::kLanes) {
      const PixelPair<V> of = sampler.locate<T>(axis, V::load(&coordinates[i]));
      of.first.store(&axes[axis].first[i]);
      simd::unroll<2>([&](int side) {
        of.weights[side].store(&axes[axis].weights[side][i]);
        of.slopes[side].store(&axes[axis].slopes[side][i]);
      });
    }
  }

  // Of a corner, for the points from i on.
  template <class V>
  V weight(int corner, int derived, int64_t i) const {
    V product = 1;
    simd::unroll<Rank>([&](int axis) {
      const auto& sides = (derived >> axis & 1) != 0 ? axes[axis].slopes : axes[axis].weights;
      product = product * V::load(&sides[corner >> axis & 1][i]);
    });
    return product;
  }

  Corners weights(int derived) const {
    Corners all;
    simd::vectorize<T>([&]<class V>() {
      for (int corner = 0; corner < kCorners; ++corner) {
        for (int64_t i = 0; i < kGridBlock; i += V::kLanes)
          weight<V>(corner, derived, i).store(&all[corner][i]);
      }
    });
    return all;
  }

  // Each point's sum of `terms` times the weights.
  GridColumn<T> weighted_sums(const Corners& terms, int derived) const {
    GridColumn<T> sums;
    simd::vectorize<T>([&]<class V>() {
      for (int64_t i = 0; i < kGridBlock; i += V::kLanes) {
        V total = 0;
        simd::unroll<kCorners>([&](int corner) {
          const V factor = weight<V>(corner, derived, i);
          total = mul_add(factor, zero_where(factor == 0, V::load(&terms[corner][i])), total);
        });
        total.store(&sums[i]);
      }
    });
    return sums;
  }

  // Calls `body(corner, its offset in a plane)` for point i.
  [[gnu::always_inline]] void for_each_corner(int64_t i, const auto& body) const {
    simd::unroll<kCorners>([&](int corner) { body(corner, offsets[i] + distances[corner]); });
  }

  int64_t image, start, count;
  std::array<PixelPair<GridColumn<T>>, Rank> axes;
  GridColumn<int64_t> offsets;
  std::array<int64_t, kCorners> distances;
};

template <class T, int Rank>
void for_each_grid_block(const GridProblem& p, int64_t step,
                         FunctionRef<void(const GridCells<T, Rank>&)> body) {
  const int64_t blocks = ceil_div(p.points(), kGridBlock);
  const int64_t cost = kGridBlock * (p.channels() + 2) << (Rank + 1);
  parallel_for(p.grid.shape()[0] * blocks, grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) body({p, step, item / blocks, item % blocks});
  });
}

template <class T, int Rank>
void sample_grid_blocks(const GridProblem& p) {
  const GridPlanes images(p.images, p.images.data<T>());
  const GridPlanes samples(p.samples, p.samples.output_data<T>());
  for_each_grid_block<T, Rank>(p, images.step, [&](const GridCells<T, Rank>& cells) {
    const auto weights = cells.weights(p.derived);
    for (int64_t channel = 0; channel < images.channels; ++channel) {
      const T* plane = images.at(cells.image, channel);
      T* out = samples.at(cells.image, channel, cells.start);
      for (int64_t i = 0; i < cells.count; ++i) {
        T total = 0;
        cells.for_each_corner(
            i, [&](int corner, int64_t offset) { total += weights[corner][i] * plane[offset]; });
        if (std::isnan(total)) [[unlikely]] {  // Perhaps from a pixel whose weight is 0.
          total = 0;
          cells.for_each_corner(i, [&](int corner, int64_t offset) {
            if (weights[corner][i] != 0) total += weights[corner][i] * plane[offset];
          });
        }
        out[i * samples.step] = total;
      }
    }
  });
}

template <class T, int Rank>
void differentiate_grid_blocks(const GridProblem& p, T* slopes) {
  const GridPlanes images(p.images, p.images.data<T>());
  const GridPlanes samples(p.samples, p.samples.data<T>());
  for_each_grid_block<T, Rank>(p, images.step, [&](const GridCells<T, Rank>& cells) {
    typename GridCells<T, Rank>::Corners dots{};
    for (int64_t channel = 0; channel < images.channels; ++channel) {
      const T* plane = images.at(cells.image, channel);
      const T* given = samples.at(cells.image, channel, cells.start);
      for (int64_t i = 0; i < cells.count; ++i) {
        cells.for_each_corner(i, [&](int corner, int64_t offset) {
          dots[corner][i] += given[i * samples.step] * plane[offset];
        });
      }
    }
    T* out = slopes + (cells.image * samples.size + cells.start) * Rank;
    for (int axis = 0; axis < Rank; ++axis) {
      const bool is_flat = (p.derived >> axis & 1) != 0;
      const auto totals =
          is_flat ? GridColumn<T>{} : cells.weighted_sums(dots, p.derived | 1 << axis);
      for (int64_t i = 0; i < cells.count; ++i) out[i * Rank + axis] = totals[i];
    }
  });
}

// Threads share out the images and groups of their channels, so a pixel's sum keeps its order.
template <class T, int Rank>
void spread_grid_blocks(const GridProblem& p) {
  constexpr int64_t kGroup = 16;
  p.images.fill(0);
  const GridPlanes images(p.images, p.images.output_data<T>());
  const GridPlanes samples(p.samples, p.samples.data<T>());
  const auto spread = [&](const GridCells<T, Rank>& cells, int64_t first) {
    const auto weights = cells.weights(p.derived);
    for (int64_t channel = first; channel < std::min(first + kGroup, images.channels); ++channel) {
      T* plane = images.at(cells.image, channel);
      const T* given = samples.at(cells.image, channel, cells.start);
      for (int64_t i = 0; i < cells.count; ++i) {
        const T sample = given[i * samples.step];
        const bool is_finite = std::isfinite(sample);
        cells.for_each_corner(i, [&](int corner, int64_t offset) {
          if (is_finite || weights[corner][i] != 0) plane[offset] += weights[corner][i] * sample;
        });
      }
    }
  };
  const int64_t groups = ceil_div(images.channels, kGroup);
  const int64_t cost = samples.size * (std::min(images.channels, kGroup) + 2) << (Rank + 1);
  parallel_for(p.grid.shape()[0] * groups, grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      for (int64_t block = 0; block * kGridBlock < samples.size; ++block)
        spread({p, images.step, item / groups, block}, item % groups * kGroup);
    }
  });
}

void sample_grid_by_blocks(const GridProblem& p) {
  visit_grid(p, [&]<class T, int Rank>() { sample_grid_blocks<T, Rank>(p); });
}

void spread_grid_by_blocks(const GridProblem& p) {
  visit_grid(p, [&]<class T, int Rank>() { spread_grid_blocks<T, Rank>(p); });
}

void differentiate_grid_by_blocks(const GridProblem& p, const Tensor& slopes) {
  visit_grid(p, [&]<class T, int Rank>() {
    differentiate_grid_blocks<T, Rank>(p, slopes.output_data<T>());
  });
}

}  // namespace

extern const GridMethod kGridByBlocks{"blocks",
                                      nullptr,
                                      true,
                                      sample_grid_by_blocks,
                                      spread_grid_by_blocks,
                                      differentiate_grid_by_blocks};

}  // namespace reel::detail::cpu
