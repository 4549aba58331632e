// Convolutions with one channel in each group, which are no matrix products at all. Each lane has
// one channel of one image.

#include <reel/kernels/cpu/conv_operands.h>
#include <reel/kernels/cpu/plane_lanes.h>

namespace reel::detail {
namespace {

// A block's pixels. At a position, a tap reads where their two offsets add up to.
template <class V>
struct PaddedLanes {
  [[gnu::noinline]] explicit PaddedLanes(const ConvGeometry& g)
      : pixels(g.each(&Slide::size), g.each(&Slide::padding)),
        positions(grid(g.each(&Slide::steps), g.each(&Slide::stride))),
        taps(grid(g.each(&Slide::kernel), g.each(&Slide::dilation))) {}

  ScratchVector<int64_t> grid(const Triple& counts, const Triple& gaps) const {
    ScratchVector<int64_t> offsets(volume(counts));
    int64_t* next = offsets.data();
    for (int64_t i = 0; i < counts[0]; ++i) {
      for (int64_t j = 0; j < counts[1]; ++j) {
        const int64_t row = (i * gaps[0] * pixels.padded[1] + j * gaps[1]) * pixels.padded[2];
        for (int64_t k = 0; k < counts[2]; ++k) *next++ = (row + k * gaps[2]) * V::kLanes;
      }
    }
    return offsets;
  }

  PlaneLanes<V> pixels;
  ScratchVector<int64_t> positions, taps;
};

// out[i] = start + the sum over k of x[results[i] + terms[k]] factors[k], where each is a vector.
template <class V, class T>
void correlate(const T* x, std::span<const int64_t> results, std::span<const int64_t> terms,
               const T* factors, int64_t factor_stride, const T* start, T* out) {
  constexpr int kAtOnce = 9;
  constexpr int64_t kLongestSum = 256;
  const int64_t count = std::ssize(results);
  for (int64_t done = 0; done < std::ssize(terms); done += kLongestSum) {
    const int64_t end = std::min<int64_t>(done + kLongestSum, std::ssize(terms));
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
  explicit RepeatedFilters(const ConvOperands<T>& p)
      : stride(p.groups + simd::lane_count<T>()),
        channels_(p.groups),
        memory_((p.taps() + 1) * stride) {
    p.w.read(0, {{{channels_, p.taps(), 1}, {p.taps(), 1, stride}}}, memory_.data());
    T* last = memory_.data() + p.taps() * stride;
    p.bias(0) == nullptr ? std::fill_n(last, channels_, 0)
                         : std::copy_n(p.bias(0), channels_, last);
    for (T* line = memory_.data(); line <= last; line += stride) {
      for (int64_t i = channels_; i < stride; ++i) line[i] = line[i - channels_];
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
void for_depthwise(const ConvOperands<T>& p, const auto& body) {
  const int64_t planes = p.batch * p.groups;
  with_planes_in_lanes<T>(planes, p.x.is_channels_last || p.y.is_channels_last ? p.groups : planes,
                          p.pixels() + p.positions() * p.taps() / 4, body);
}

template <class T>
void depthwise_forward(const ConvOperands<T>& p, bool flips) {
  const RepeatedFilters<T> filters(p);
  for_depthwise(p, [&]<class V>(const auto& for_each_block) {
    const PaddedLanes<V> x(p);
    const PlaneLanes<V> y(p.positions());
    for_each_block([&](PlaneBlock block) {
      x.pixels.read(p.x, block);
      correlate<V>(x.pixels.at(0), x.positions, x.taps,
                   filters.row(flips ? p.taps() - 1 : 0, block),
                   flips ? -filters.stride : filters.stride, filters.row(p.taps(), block), y.at(0));
      y.write(p.y, block);
    });
  });
}

template <class T>
void depthwise_dgrad(const ConvOperands<T>& p) {
  const RepeatedFilters<T> filters(p);
  for_depthwise(p, [&]<class V>(const auto& for_each_block) {
    const PaddedLanes<V> x(p);
    const PlaneLanes<V> y(p.positions());
    const int64_t width = p.axes[2].steps;
    const int64_t step = p.axes[2].stride * V::kLanes;
    for_each_block([&](PlaneBlock block) {
      y.read(p.y, block);
      const T* factors = filters.row(0, block);
      const V bias = V::load(filters.row(p.taps(), block));
      for (int64_t i = 0, size = volume(x.pixels.padded); i < size; ++i) bias.store(x.pixels.at(i));
      for (int64_t first = 0; first < std::ssize(x.positions); first += width) {
        const T* from = y.at(first);
        for (int64_t tap = 0; tap < std::ssize(x.taps); ++tap) {
          const V factor = V::load(factors + tap * filters.stride);
          T* to = x.pixels.at(0) + x.positions[first] + x.taps[tap];
#pragma GCC unroll 4
          for (int64_t i = 0; i < width; ++i) {
            mul_add(V::load(from + i * V::kLanes), factor, V::load(to + i * step))
                .store(to + i * step);
          }
        }
      }
      x.pixels.write(p.x, block);
    });
  });
}

// Each image is a part.
template <class T>
void depthwise_wgrad(const ConvOperands<T>& p) {
  const WgradParts<T> parts(p, p.batch);
  const StoredImages<T> out(parts.part(0), p.taps());
  for_depthwise(p, [&]<class V>(const auto& for_each_block) {
    const PaddedLanes<V> x(p);
    const PlaneLanes<V> y(p.positions());
    const PlaneLanes<V> sums(p.taps());
    const std::array<T, V::kLanes> zeros{};
    for_each_block([&](PlaneBlock block) {
      x.pixels.read(p.x, block);
      y.read(p.y, block);
      correlate<V>(x.pixels.at(0), x.taps, x.positions, y.at(0), V::kLanes, zeros.data(),
                   sums.at(0));
      sums.write(out, block);
    });
  });
  parts.finish();
}

// With no stride, dgrad is a forward pass from y to x with the taps flipped, whose sums in
// registers are faster than sums in memory. This turns the operands into those of that pass.
template <class T>
bool turn_around(ConvOperands<T>& p) {
  if (!std::ranges::all_of(p.axes, &Slide::can_turn)) return false;
  for (Slide& slide : p.axes) slide = slide.turned();
  std::swap(p.x, p.y);
  return true;
}

bool depthwise_takes(const ConvProblem& p) {
  double padded = 1;
  for (const Slide& slide : p.axes) padded *= static_cast<double>(slide.padded_size());
  // Each image has a weight's gradient of its own, which must not dwarf it.
  return p.inputs == 1 && p.outputs == 1 && p.taps() / 4 <= p.pixels() &&
         suits_lanes(p.batch * p.groups, padded);
}

void run_depthwise(const ConvProblem& problem) {
  visit_real(widened(problem.x.dtype()), [&]<class T>() {
    ConvOperands<T> operands(problem);
    if (problem.pass == ConvPass::wgrad) return depthwise_wgrad(operands);
    const bool is_dgrad = problem.pass == ConvPass::dgrad;
    if (is_dgrad && !turn_around(operands)) return depthwise_dgrad(operands);
    depthwise_forward(operands, is_dgrad);
  });
}

}  // namespace

namespace cpu {
extern const ConvMethod kDepthwiseConv{"depthwise", depthwise_takes, run_depthwise};
}

}  // namespace reel::detail
