#pragma once

#include <vector>

#include <reel/optim/options.h>

namespace reel::detail {

class ParameterState;

/// What an Update stands for, in variables and options.
struct Job {
  const Variable* param;
  const Variable* part = param;  ///< What this process updates of it, which the gradient fits.
  Variable gradient;             ///< Merged if it is sparse.
  /// The ones that apply to it. Neither is null.
  const optim::Clip* clip;
  const optim::Regularizer* regularizer;
  bool needs_clip, is_lazy;
  /// Just for a rule on whole tensors: where its slots are, and what they are to become.
  ParameterState* state = nullptr;
  std::vector<Variable> new_slots = {};

  bool has_users_function() const {
    return std::holds_alternative<optim::CustomClip>(*clip) ||
           std::holds_alternative<optim::CustomRegularizer>(*regularizer);
  }
};

}  // namespace reel::detail
