#pragma once

#include <variant>

#include <reel/optim/learning_rate.h>

namespace reel::optim {

/// Scales all gradients by max_norm / max(G, max_norm), where G is their joint L2 norm. Parameters
/// whose `need_clip` is false are neither scaled nor counted.
struct ClipByGlobalNorm {
  double max_norm;
};
using Clip = std::variant<std::monostate, ClipByGlobalNorm>;

/// g += coeff p, after the clip.
struct L2Decay {
  double coeff;
};
using Regularizer = std::variant<std::monostate, L2Decay>;

/// What a step does when it finds a NaN or infinite gradient. Either way it changes nothing.
enum class OnNonFinite {
  fail,  ///< Throws, naming the parameter. It only looks if a clip needs the norm anyway.
  skip,  ///< Always looks, and returns with `applied` false.
};

struct Options {
  LearningRate lr = 1e-3;
  Clip clip = {};
  Regularizer regularizer = {};
  OnNonFinite on_non_finite = OnNonFinite::fail;
};

}  // namespace reel::optim
