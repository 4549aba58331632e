#pragma once

#include <array>

#include <reel/kernels/formulas/definition.h>

namespace reel::detail::formulas {

/// Of a function of plain numbers.
template <class Function>
struct LaneByLane {
  template <class V>
  REEL_HOST_DEVICE V operator()(const V& a, const V& b) const {
    if constexpr (simd::CpuVector<V>) {
      std::array<std::array<typename V::Scalar, V::kLanes>, 2> lanes;
      a.store(lanes[0].data());
      b.store(lanes[1].data());
      for (int i = 0; i < V::kLanes; ++i) lanes[0][i] = Function::value(lanes[0][i], lanes[1][i]);
      return V::load(lanes[0].data());
    } else {
      return Function::value(a.value, b.value);
    }
  }
};

}  // namespace reel::detail::formulas
