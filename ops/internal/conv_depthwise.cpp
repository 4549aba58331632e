// Convolutions with one channel in each group, which are no matrix products at all.

#include <reel/backend/internal/visit.h>
#include <reel/ops/internal/conv_methods.h>
#include <reel/ops/internal/plane_lanes.h>

namespace reel::detail {
namespace {

// A block's pixels with their padding. A tap reads at a position where their offsets add up to.
template <class V, class T = typename V::Scalar>
class PaddedLanes {
 public:
  explicit PaddedLanes(const ConvGeometry& g)
      : positions(grid(g, g.down.steps, g.down.stride, g.across.steps, g.across.stride)),
        taps(grid(g, g.down.kernel, g.down.dilation, g.across.kernel, g.across.dilation)),
        pixels(g.down.padded_size() * g.across.padded_size()),
        g_(g),
        plain_(g.pixels()) {}

  void read(const T* images, PlaneBlock block) const {
    plain_.read(images, block);
    for_each_pixel([](const T* plain, T* padded) { V::load(plain).store(padded); });
  }
  void write(T* images, PlaneBlock block) const {
    for_each_pixel([](T* plain, const T* padded) { V::load(padded).store(plain); });
    plain_.write(images, block);
  }

  const ScratchVector<int64_t> positions, taps;
  const PlaneLanes<V> pixels;

 private:
  [[gnu::noinline]] static ScratchVector<int64_t> grid(const ConvGeometry& g, int64_t rows,
                                                       int64_t down, int64_t columns,
                                                       int64_t across) {
    ScratchVector<int64_t> offsets(rows * columns);
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < columns; ++x)
        offsets[y * columns + x] = (y * down * g.across.padded_size() + x * across) * V::kLanes;
    }
    return offsets;
  }

  void for_each_pixel(const auto& body) const {
    const int64_t width = g_.across.size;
    for (int64_t y = 0; y < g_.down.size; ++y) {
      T* plain = plain_.at(y * width);
      T* padded = pixels.at((y + g_.down.padding) * g_.across.padded_size() + g_.across.padding);
      for (int64_t x = 0; x < width * V::kLanes; x += V::kLanes) body(plain + x, padded + x);
    }
  }

  const ConvGeometry& g_;
  PlaneLanes<V> plain_;
};

// out[i] = start + the sum over k of x[results[i] + terms[k]] factors[k], where each is a vector.
template <class V, class T>
void correlate(const T* x, std::span<const int64_t> results, std::span<const int64_t> terms,
               const T* factors, int64_t factor_stride, const T* start, T* out) {
  constexpr int kAtOnce = 9;
  constexpr int64_t kLongestSum = 256;
  const int64_t count = std::ssize(results);
  for (int64_t done = 0; done < std::ssize(terms); done += kLongestSum) {
    const int64_t end = std::min(done + kLongestSum, std::ssize(terms));
    for (int64_t first = 0; first < count; first += kAtOnce) {
      std::array<const T*, kAtOnce> from;
      std::array<V, kAtOnce> sums;
      simd::unroll<kAtOnce>([&](auto i) { from[i] = x + results[std::min(first + i, count - 1)]; });
      for (int64_t k = done; k < end; ++k) {
        const V factor = V::load(factors + k * factor_stride);
        simd::unroll<kAtOnce>(
            [&](auto i) { sums[i] = mul_add(V::load(from[i] + terms[k]), factor, sums[i]); });
      }
      simd::unroll<kAtOnce>([&](auto i) {
        if (first + i >= count) return;
        T* to = out + (first + i) * V::kLanes;
        (sums[i] + V::load(done == 0 ? start : to)).store(to);
      });
    }
  }
}

// A row for each tap and one for the bias, in which the channels go on repeating for a vector more,
// so that those of any block are neighbours.
template <class T>
class RepeatedFilters {
 public:
  RepeatedFilters(const ConvGeometry& g, const T* filters, const T* bias)
      : stride(g.groups + lane_count<T>()), channels_(g.groups), memory_((g.taps() + 1) * stride) {
    for (int64_t i = 0; i < stride; ++i) {
      const int64_t channel = i % channels_;
      for (int64_t tap = 0; tap < g.taps(); ++tap)
        memory_.data()[tap * stride + i] = filters[channel * g.taps() + tap];
      memory_.data()[g.taps() * stride + i] = bias == nullptr ? 0 : bias[channel];
    }
  }

  const T* row(int64_t index, PlaneBlock block) const {
    return memory_.data() + index * stride + block.first % channels_;
  }

  const int64_t stride;

 private:
  int64_t channels_;
  ScratchArray<T> memory_;
};

template <class T>
void for_depthwise(const ConvGeometry& g, const auto& body) {
  with_planes_in_lanes<T>(g.batch * g.groups, g.pixels() + g.positions() * g.taps() / 4, body);
}

template <class T>
void respond_depthwise(const ConvGeometry& g, const T* images, const RepeatedFilters<T>& filters,
                       T* out) {
  for_depthwise<T>(g, [&]<class V>(const auto& for_each_block) {
    const PaddedLanes<V> x(g);
    const PlaneLanes<V> y(g.positions());
    for_each_block([&](PlaneBlock block) {
      x.read(images, block);
      correlate<V>(x.pixels.at(0), x.positions, x.taps, filters.row(0, block), filters.stride,
                   filters.row(g.taps(), block), y.at(0));
      y.write(out, block);
    });
  });
}

template <class T>
void sum_pixels_depthwise(const ConvGeometry& g, const T* responses,
                          const RepeatedFilters<T>& filters, T* out) {
  for_depthwise<T>(g, [&]<class V>(const auto& for_each_block) {
    const PaddedLanes<V> x(g);
    const PlaneLanes<V> y(g.positions());
    const int64_t width = g.across.steps;
    const int64_t step = g.across.stride * V::kLanes;
    for_each_block([&](PlaneBlock block) {
      y.read(responses, block);
      x.pixels.clear();
      for (int64_t first = 0; first < g.positions(); first += width) {
        const T* from = y.at(first);
        for (int64_t tap = 0; tap < g.taps(); ++tap) {
          const V factor = V::load(filters.row(tap, block));
          T* to = x.pixels.at(0) + x.positions[first] + x.taps[tap];
#pragma GCC unroll 4
          for (int64_t i = 0; i < width; ++i) {
            mul_add(V::load(from + i * V::kLanes), factor, V::load(to + i * step))
                .store(to + i * step);
          }
        }
      }
      x.write(out, block);
    });
  });
}

// `out` is [batch, groups, taps].
template <class T>
void sum_filters_depthwise(const ConvGeometry& g, const T* responses, const T* images, T* out) {
  for_depthwise<T>(g, [&]<class V>(const auto& for_each_block) {
    const PaddedLanes<V> x(g);
    const PlaneLanes<V> y(g.positions());
    const PlaneLanes<V> sums(g.taps());
    const std::array<T, V::kLanes> zeros{};
    for_each_block([&](PlaneBlock block) {
      x.read(images, block);
      y.read(responses, block);
      correlate<V>(x.pixels.at(0), x.taps, x.positions, y.at(0), V::kLanes, zeros.data(),
                   sums.at(0));
      sums.write(out, block);
    });
  });
}

}  // namespace

bool DepthwiseConvolution::takes(const ConvGeometry& g) {
  return g.inputs == 1 && g.outputs == 1 &&
         suits_lanes(g.batch * g.groups, static_cast<double>(g.down.padded_size()) *
                                             static_cast<double>(g.across.padded_size()));
}

void DepthwiseConvolution::responses(const ConvGeometry& g, const Tensor& images,
                                     const Tensor& filters, const Tensor& bias, const Tensor& out) {
  visit_real(out.dtype(), [&]<class T>() {
    respond_depthwise<T>(g, images.data<T>(),
                         {g, filters.data<T>(), bias.defined() ? bias.data<T>() : nullptr},
                         out.mutable_data<T>());
  });
}

void DepthwiseConvolution::images(const ConvGeometry& g, const Tensor& responses,
                                  const Tensor& filters, const Tensor& out) {
  visit_real(out.dtype(), [&]<class T>() {
    sum_pixels_depthwise<T>(g, responses.data<T>(), {g, filters.data<T>(), nullptr},
                            out.mutable_data<T>());
  });
}

Tensor DepthwiseConvolution::filters(const ConvGeometry& g, const Tensor& responses,
                                     const Tensor& images) {
  const Tensor sums =
      Tensor::empty({g.batch, g.groups * g.taps()}, images.dtype(), images.device());
  visit_real(sums.dtype(), [&]<class T>() {
    sum_filters_depthwise(g, responses.data<T>(), images.data<T>(), sums.mutable_data<T>());
  });
  return sum_of_parts(sums, g.filters());
}

}  // namespace reel::detail
