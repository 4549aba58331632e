#pragma once

#include <utility>

#include <reel/nn/layer.h>
#include <reel/ops/resample.h>
#include <reel/ops/sampling.h>

// Layers for images that have no parameters.
namespace reel::nn {

/// `interpolate`, made as `Upsample({.scale_factor = {2}})`. The options are checked when it is
/// called.
class Upsample : public Layer {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  Variable forward(const Variable& x) override { return interpolate(x, options_); }

 private:
  InterpolateOptions options_;
};

/// `dropout2d` with a chance p in [0, 1], from the stream that `seed` restarts. In eval mode it
/// changes nothing.
class Dropout2d : public Layer {
 public:
  explicit Dropout2d(double p = 0.5);
  Variable forward(const Variable& x) override { return dropout2d(x, p_, is_training()); }

 private:
  double p_;
};

}  // namespace reel::nn
