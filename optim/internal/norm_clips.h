#pragma once

#include <cmath>
#include <limits>
#include <span>

#include <reel/backend/internal/squares.h>
#include <reel/backend/scratch.h>
#include <reel/optim/internal/job.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// The `Stages::scales` that bring a gradient with this sum of squares within `max_norm`. A factor
/// too small for a float is split in two.
REEL_HOST_DEVICE inline std::array<double, 2> scales_within(double max_norm,
                                                            const Squares& squares) {
  const double norm = squares.norm();
  const double factor = norm <= max_norm ? 1 : max_norm / norm;
  if (factor >= std::numeric_limits<float>::min()) return {factor, 1};
  const Squares::Root parts = squares.root();
  const double root = std::sqrt(max_norm) / (std::sqrt(parts.root) * std::sqrt(parts.unit));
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
double clip_by_norms(const char* op, std::span<const Job> jobs, std::span<Squares> squares,
                     std::span<Update> updates);

}  // namespace reel::detail
