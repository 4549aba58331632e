#pragma once

#include <algorithm>

#include <reel/backend/cpu/simd.h>
#include <reel/optim/cuda/kernels.h>
#include <reel/optim/fused_update.h>

// What the sources of the library's own rules share.
namespace reel::detail {

struct WidestVectors {
  template <class T, class Kernel>
  static void run(const Kernel& kernel) {
    simd::vectorize<T>(kernel);
  }
  template <class Rule>
  static void launch([[maybe_unused]] const GpuPass& pass, [[maybe_unused]] const Rule& rule) {
    if constexpr (kHasCuda) gpu::RuleKernels<Rule>::launch(pass, rule);
  }
};

/// An epsilon that is not flushed to zero, which would make 0 / 0 of an element with no gradient.
inline double usable_epsilon(double epsilon, DType dtype) {
  return std::max(epsilon, dtype == DType::f32 ? 0x1p-126 : 0x1p-1022);
}

/// Likewise for one that is added to a root. A denormal sum of squares is flushed to zero while the
/// gradient is not, so it must be able to stand in for that root.
inline double usable_root_epsilon(double epsilon, DType dtype) {
  return std::max(epsilon, dtype == DType::f32 ? 0x1p-63 : 0x1p-511);
}

}  // namespace reel::detail

#define REEL_DEFINE_UPDATER(Rule)                                            \
  template <>                                                                \
  std::unique_ptr<reel::detail::Updater> reel::detail::make_updater(         \
      const reel::optim::Rule& rule) {                                       \
    return std::make_unique<FusedUpdater<optim::Rule, WidestVectors>>(rule); \
  }
