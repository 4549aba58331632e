#pragma once

#include <cmath>
#include <limits>
#include <span>

#include <reel/backend/scratch.h>
#include <reel/optim/internal/job.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// The `Stages::scales` that bring a gradient of this norm within `max_norm`.
template <class Real>
REEL_HOST_DEVICE std::array<double, 2> scales_within(double max_norm, Real norm) {
  const Real factor = norm <= max_norm ? 1 : max_norm / norm;
  if (factor >= std::numeric_limits<float>::min()) return {static_cast<double>(factor), 1};
  const auto root = static_cast<double>(std::sqrt(factor));
  return {root, root};
}

/// The sets of jobs whose joint norm a step takes. The first is that of `grad_norm`, and clips
/// nothing.
struct NormClips {
  NormClips(const char* op, std::span<const Job> jobs);

  struct Group {
    int64_t first, count;  ///< Of `members`.
    double max_norm;
  };
  ScratchVector<Group> groups;
  ScratchVector<int64_t> members;
};

/// Sets the scales of the updates that a norm clips, given each gradient's finite sum of squares.
/// Returns the norm of all the gradients that need a clip.
long double clip_by_norms(const char* op, std::span<const Job> jobs, std::span<long double> squares,
                          std::span<Update> updates);

}  // namespace reel::detail
