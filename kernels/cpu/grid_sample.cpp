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

template <class T>
void locate_column(const GridSampler& sampler, int axis, const GridColumn<T>& coordinates,
                   Neighbours<GridColumn<T>>& found) {
  simd::vectorize<T>([&, sampler]<class V>() {
    for (int64_t i = 0; i < kGridBlock; i += V::kLanes) {
      const Neighbours<V> of = sampler.locate<T>(axis, V::load(&coordinates[i]));
      of.first.store(&found.first[i]);
      for (const int side : {0, 1}) {
        of.weights[side].store(&found.weights[side][i]);
        of.slopes[side].store(&found.slopes[side][i]);
      }
    }
  });
}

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
    for (int axis = Rank - 1; axis >= 0; --axis) {
      GridColumn<T> coordinates{};
      for (int64_t i = 0; i < count; ++i) coordinates[i] = grid[i * Rank + axis];
      locate_column(p.sampler, axis, coordinates, axes[axis]);
    }
    const auto [width, height, depth] = p.sampler.sizes;
    for (int64_t i = 0; i < count; ++i) {
      const auto along = [&](int axis) { return static_cast<int64_t>(axes[axis].first[i]); };
      offsets[i] = Rank == 2 ? along(1) : along(Rank - 1) * height + along(1);
      offsets[i] = (offsets[i] * width + along(0)) * step;
    }
    for (int corner = 0; corner < kCorners; ++corner)
      distances[corner] = p.sampler.distance_of(corner) * step;
  }

  Corners weights(int derived) const {
    Corners all;
    for (int corner = 0; corner < kCorners; ++corner) {
      const auto factor = [&](int axis) {
        const auto& sides = (derived >> axis & 1) != 0 ? axes[axis].slopes : axes[axis].weights;
        return sides[corner >> axis & 1].data();
      };
      const std::array factors{factor(0), factor(1), factor(Rank - 1)};
      for (int64_t i = 0; i < kGridBlock; ++i)
        all[corner][i] = factors[0][i] * factors[1][i] * (Rank == 2 ? 1 : factors[2][i]);
    }
    return all;
  }

  // Calls `body(corner, its offset in a plane)` for point i.
  [[gnu::always_inline]] void for_each_corner(int64_t i, const auto& body) const {
    simd::unroll<kCorners>([&](int corner) { body(corner, offsets[i] + distances[corner]); });
  }

  int64_t image, start, count;
  std::array<Neighbours<GridColumn<T>>, Rank> axes;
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
void sample_blocks(const GridProblem& p) {
  const GridPlanes images(p.images, p.images.data<T>());
  const GridPlanes samples(p.samples, p.samples.output_data<T>());
  for_each_grid_block<T, Rank>(p, images.step, [&](const GridCells<T, Rank>& cells) {
    const auto weights = cells.weights(p.derived);
    for (int64_t channel = 0; channel < images.channels; ++channel) {
      const T* plane = images.at(cells.image, channel);
      T* out = samples.at(cells.image, channel, cells.start);
      for (int64_t i = 0; i < cells.count; ++i) {
        T total = 0;
        cells.for_each_corner(i, [&](int corner, int64_t offset) {
          if (weights[corner][i] != 0) total += weights[corner][i] * plane[offset];
        });
        out[i * samples.step] = total;
      }
    }
  });
}

template <class T, int Rank>
void differentiate_blocks(const GridProblem& p, T* slopes) {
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
      GridColumn<T> totals{};
      const auto weights = cells.weights(p.derived | 1 << axis);
      for (int corner = 0; corner < 1 << Rank && (p.derived >> axis & 1) == 0; ++corner) {
        for (int64_t i = 0; i < kGridBlock; ++i) {
          const T dot = dots[corner][i];
          totals[i] += weights[corner][i] * (weights[corner][i] == 0 ? 0 : dot);
        }
      }
      for (int64_t i = 0; i < cells.count; ++i) out[i * Rank + axis] = totals[i];
    }
  });
}

// Threads share out the images and groups of their channels, so a pixel's sum keeps its order.
template <class T, int Rank>
void spread_blocks(const GridProblem& p) {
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
        cells.for_each_corner(i, [&](int corner, int64_t offset) {
          if (weights[corner][i] != 0) plane[offset] += weights[corner][i] * sample;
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

void sample_by_blocks(const GridProblem& p) {
  visit_grid(p, [&]<class T, int Rank>() { sample_blocks<T, Rank>(p); });
}

void spread_by_blocks(const GridProblem& p) {
  visit_grid(p, [&]<class T, int Rank>() { spread_blocks<T, Rank>(p); });
}

void differentiate_by_blocks(const GridProblem& p, const Tensor& slopes) {
  visit_grid(
      p, [&]<class T, int Rank>() { differentiate_blocks<T, Rank>(p, slopes.output_data<T>()); });
}

}  // namespace

extern const GridMethod kGridByBlocks{"blocks",         nullptr,          true,
                                      sample_by_blocks, spread_by_blocks, differentiate_by_blocks};

}  // namespace reel::detail::cpu
