#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <reel/dist/communicator.h>
#include <reel/optim/optimizer.h>

namespace reel::dist {

/// `momentum` and `nesterov` are those of `optim::Momentum`.
struct DGCOptions {
  double momentum = 0.9;
  /// Steps count from 0. Those before this one are plain Momentum.
  int64_t rampup_begin_step = 0;
  /// The sparsities take equal turns over this many steps from there, and the last one stays.
  int64_t rampup_step = 1;
  /// The share of a gradient that is held back, in [0, 1).
  std::vector<double> sparsity = {0.999};
  bool nesterov = false;
  /// Each of N ranks clips each gradient that it compresses to this norm divided by the root of N.
  std::optional<double> local_grad_clip_norm = {};
};

/// Momentum with Deep Gradient Compression (Lin and others, 2018), which takes the place of
/// DataParallel. Each rank sums its own velocities and sends only the largest entries of that sum;
/// the rest wait until they have grown. It does so for f32 parameters of at least 16384 elements
/// with dense gradients. The others get plain Momentum on the mean gradient.
///
/// All ranks make it, and call `step` and a checkpoint's `save` and `load`, together. What it
/// compresses can have no clip but the local one. `slot` gives this rank's own velocity.
///
/// With h as a rank's gradient after that clip and the regularizer, u = momentum u + h and v += u;
/// or with `nesterov`, u = momentum (u + h) and v += u + h. The rank picks the k largest entries of
/// v on the host, where k = max(1, round(size (1 - sparsity))). It sends them to every other rank,
/// so the saving shrinks as ranks are added, and zeroes u and v there. All then take an SGD step on
/// the mean of what was sent.
///
/// A checkpoint has DGC.PARAMETER.updates, .u and .v, the last two with a row for each rank. On
/// another number of ranks each gets their mean, so nothing that was held back is lost.
class DGCMomentum : public optim::Optimizer {
 public:
  /// Gives all ranks rank 0's values. Throws on all if their parameters or options differ.
  DGCMomentum(const Communicator& communicator, std::vector<Variable> params,
              const DGCOptions& rule = {}, optim::Options options = {});
};

}  // namespace reel::dist
