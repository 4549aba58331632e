// A thread takes one element of the result. To spread samples, the corners of all points are sorted
// by their pixel, and each pixel gathers its own, so there are no atomics.

#include <bit>

#include <reel/backend/cuda/number.h>
#include <reel/backend/vector_loops.h>
#include <reel/kernels/cuda/planes.h>
#include <reel/kernels/grid_sample.h>
#include <reel/tensor/cuda/kernels.h>

namespace reel::detail::gpu {
namespace {

// The pixels around a point.
template <class T, int Rank>
struct GridCell {
  __device__ T weight(int corner, int derived) const {
    Number<T> product = 1;
    simd::unroll<Rank>([&](int axis) {
      const int side = corner >> axis & 1;
      product = product *
                ((derived >> axis & 1) != 0 ? axes[axis].slopes[side] : axes[axis].weights[side]);
    });
    return product.value;
  }

  std::array<PixelPair<Number<T>>, Rank> axes;
  int64_t first = 0;
};

template <class T, int Rank>
struct GridImages {
  explicit GridImages(const GridProblem& p)
      : sampler(p.sampler), images(p.images), grid(input<T>(p.grid)) {}

  __device__ GridCell<T, Rank> locate(int64_t point) const {
    GridCell<T, Rank> cell;
    simd::unroll<Rank>([&](int i) {
      const int axis = Rank - 1 - i;
      cell.axes[axis] = sampler.locate<T>(axis, Number<T>(grid[point * Rank + axis]));
      cell.first =
          cell.first * sampler.sizes[axis] + static_cast<int64_t>(cell.axes[axis].first.value);
    });
    return cell;
  }

  // Calls `body(corner, its place in a plane, its weight)`.
  template <class Body>
  __device__ void for_each_corner(const GridCell<T, Rank>& cell, int derived,
                                  const Body& body) const {
    simd::unroll<1 << Rank>([&](int corner) {
      body(corner, cell.first + sampler.distance_of(corner), cell.weight(corner, derived));
    });
  }

  __device__ T sample(const Planes::Spot& plane, const GridCell<T, Rank>& cell, int derived) const {
    T total = 0;
    for_each_corner(cell, derived, [&](int /*corner*/, int64_t place, T weight) {
      if (weight != 0) total += weight * images.load<T>(images.offset_of(plane, place));
    });
    return total;
  }

  GridSampler sampler;
  Planes images;
  const T* grid;
};

template <class T, int Rank>
void sample_grid_elements(const GridProblem& p) {
  const GridImages<T, Rank> from(p);
  const Planes samples(p.samples);
  const int64_t points = p.points();
  const int derived = p.derived;
  for_each(p.grid.device(), p.samples.numel(), [=] __device__(int64_t i) {
    const Planes::Spot spot = samples.spot_at(i);
    samples.store(i, from.sample(spot, from.locate(spot.image * points + spot.place), derived));
  });
}

template <class T, int Rank>
void differentiate_grid_elements(const GridProblem& p, T* slopes) {
  const GridImages<T, Rank> from(p);
  const Planes samples(p.samples);
  const int64_t points = p.points();
  const int64_t channels = p.channels();
  const int derived = p.derived;
  for_each(p.grid.device(), p.grid.numel(), [=] __device__(int64_t i) {
    const int bit = 1 << i % Rank;
    const GridCell<T, Rank> cell = from.locate(i / Rank);
    Planes::Spot spot{i / Rank / points, 0, i / Rank % points};
    T total = 0;
    for (; spot.channel < channels && (derived & bit) == 0; ++spot.channel) {
      const T slope = from.sample(spot, cell, derived | bit);
      if (slope != 0) total += slope * samples.load<T>(samples.offset_of(spot, spot.place));
    }
    slopes[i] = total;
  });
}

// Where the keys from 0 to `count` start among sorted ones.
Tensor starts_of_keys(const Tensor& sorted, int64_t count) {
  Tensor starts = Tensor::empty({count + 1}, DType::i64, sorted.device());
  const auto* keys = input<int64_t>(sorted);
  auto* out = output<int64_t>(starts);
  const int64_t length = sorted.numel();
  for_each(sorted.device(), count + 1, [=] __device__(int64_t key) {
    out[key] = partition_point(length, [&](int64_t i) { return keys[i] < key; });
  });
  return starts;
}

template <class T, int Rank>
void spread_grid_elements(const GridProblem& p) {
  const Device device = p.grid.device();
  const GridImages<T, Rank> to(p);
  const int64_t points = p.points();
  const int64_t pixels = p.pixels();
  const int64_t all_pixels = p.images.shape()[0] * pixels;
  const int derived = p.derived;
  const Tensor of_corners = Tensor::empty({p.grid.numel() / Rank << Rank}, p.grid.dtype(), device);
  const Tensor owners = Tensor::empty(of_corners.shape(), DType::i64, device);
  T* weights = output<T>(of_corners);
  auto* keys = output<int64_t>(owners);
  for_each(device, p.grid.numel() / Rank, [=] __device__(int64_t i) {
    to.for_each_corner(to.locate(i), derived, [&](int corner, int64_t place, T weight) {
      weights[(i << Rank) + corner] = weight;
      keys[(i << Rank) + corner] = weight == 0 ? all_pixels : i / points * pixels + place;
    });
  });

  const SortedKeys sorted = sort_keys(owners, std::bit_width(static_cast<uint64_t>(all_pixels)));
  const Tensor of_pixels = starts_of_keys(sorted.keys, all_pixels);
  const auto* starts = input<int64_t>(of_pixels);
  const auto* order = input<int64_t>(sorted.order);
  const Planes samples(p.samples);
  for_each(device, p.images.numel(), [=] __device__(int64_t i) {
    const Planes::Spot spot = to.images.spot_at(i);
    const int64_t pixel = spot.image * pixels + spot.place;
    T total = 0;
    for (int64_t j = starts[pixel]; j < starts[pixel + 1]; ++j) {
      const int64_t point = (order[j] >> Rank) - spot.image * points;
      total += weights[order[j]] * samples.load<T>(samples.offset_of(spot, point));
    }
    to.images.store(i, total);
  });
}

void sample_grid_by_elements(const GridProblem& p) {
  visit_grid(p, [&]<class T, int Rank>() { sample_grid_elements<T, Rank>(p); });
}

void spread_grid_by_elements(const GridProblem& p) {
  visit_grid(p, [&]<class T, int Rank>() { spread_grid_elements<T, Rank>(p); });
}

void differentiate_grid_by_elements(const GridProblem& p, const Tensor& slopes) {
  visit_grid(
      p, [&]<class T, int Rank>() { differentiate_grid_elements<T, Rank>(p, output<T>(slopes)); });
}

}  // namespace

extern const GridMethod kGridByElements{"elements",
                                        nullptr,
                                        false,
                                        sample_grid_by_elements,
                                        spread_grid_by_elements,
                                        differentiate_grid_by_elements};

}  // namespace reel::detail::gpu
