#pragma once

#include <string>

namespace reel {

/// What optimizers and other tools need to know about a variable.
struct Attributes {
  std::string name;           ///< Used in error messages, traces and checkpoints.
  bool is_parameter = false;  ///< Set by `parameter`.
  bool trainable = true;  ///< False stops its gradients and updates, as `set_stop_gradient` does.
  bool persistable = false;  ///< Whether checkpoints keep it. Set by `parameter`.
  bool need_clip = true;  ///< False exempts it from clipping and leaves it out of the global norm.
  bool is_distributed = false;   ///< Makes a `dist::ShardedOptimizer` keep it on the servers alone.
  bool do_model_average = true;  ///< Whether averages of the parameters cover it.
  double lr_scale = 1.0;         ///< Multiplies the optimizer's learning rate.
  bool is_embedding = false;     ///< A table of rows to look up, which Muon leaves to AdamW.
};

}  // namespace reel
