#pragma once

#include <algorithm>

#include <reel/backend/cpu/matrix.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/scratch.h>
#include <reel/base/internal/integers.h>

// For kernels that treat each channel of each image alone. With one such plane in each lane, a
// vector is a pixel, so narrow rows and any stride or window fill the vectors.
namespace reel::detail {

/// Whether there are enough planes, and a vector's worth of them stays near the cache.
constexpr bool suits_lanes(int64_t planes, double pixels) {
  return planes >= 4 && pixels <= 1 << 15;
}

template <class T>
int64_t lane_count() {
  return simd::vectorize<T>([]<class V>() { return V::kLanes; });
}

/// Neighbouring planes, at most one for each lane.
struct PlaneBlock {
  int64_t first, count;
};

/// The pixels of a block.
template <class V>
class PlaneLanes {
  using T = typename V::Scalar;

 public:
  explicit PlaneLanes(int64_t pixels) : pixels_(pixels), memory_(pixels * V::kLanes) { clear(); }

  T* at(int64_t pixel) const { return memory_.data() + pixel * V::kLanes; }
  void clear() const { std::fill_n(at(0), pixels_ * V::kLanes, 0); }

  void read(const T* planes, PlaneBlock block) const {
    pack_transposed<T>({planes + block.first * pixels_, pixels_, 1}, block.count, pixels_, at(0),
                       V::kLanes);
  }
  void write(T* planes, PlaneBlock block) const {
    pack_transposed<T>({at(0), V::kLanes, 1}, pixels_, block.count, planes + block.first * pixels_,
                       pixels_);
  }

 private:
  int64_t pixels_;
  ScratchArray<T> memory_;
};

/// Calls `body<V>(for_each_block)` once on each thread, where `for_each_block(f)` calls `f` with
/// that thread's blocks. A plane costs as much as `work` elements.
template <class T, class Body>
void with_planes_in_lanes(int64_t planes, int64_t work, const Body& body) {
  const int64_t lanes = lane_count<T>();
  parallel_for(ceil_div(planes, lanes), grain_for(lanes * work), [&](int64_t begin, int64_t end) {
    simd::vectorize<T>([=]<class V>() {
      body.template operator()<V>([&](const auto& on_block) {
        for (int64_t first = begin * lanes; first < end * lanes; first += lanes)
          on_block(PlaneBlock{first, std::min(lanes, planes - first)});
      });
    });
  });
}

}  // namespace reel::detail
