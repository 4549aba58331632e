#pragma once

#include <reel/nn/weighted_layer.h>
#include <reel/ops/activations.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/sampling.h>
#include <reel/ops/softmax.h>
#include <reel/ops/views.h>

// Layers for the ops of the same names. Only PReLU has a parameter.
namespace reel::nn {

/// A layer that calls any function of one variable: `Activation<erf>`.
template <Variable (*Op)(const Variable&)>
class Activation : public Layer {
 public:
  Variable forward(const Variable& x) override { return Op(x); }
};

/// The op of the same name, on each element.
class ReLU : public Activation<relu> {};
class Sigmoid : public Activation<sigmoid> {};
class Tanh : public Activation<tanh> {};
class GELU : public Activation<gelu> {};
class GELUTanh : public Activation<gelu_tanh> {};
class SiLU : public Activation<silu> {};
class ReLU6 : public Activation<relu6> {};
class Hardswish : public Activation<hardswish> {};
class LogSigmoid : public Activation<logsigmoid> {};

/// Returns its input itself, and not a copy.
class Identity : public Layer {
 public:
  Variable forward(const Variable& x) override { return x; }
};

/// `leaky_relu` with this slope.
class LeakyReLU : public Layer {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : slope_(negative_slope) {}
  Variable forward(const Variable& x) override { return leaky_relu(x, slope_); }

 private:
  double slope_;
};

/// For a PReLU.
struct PReLUOptions {
  double init = 0.25;        ///< What each slope starts as.
  DType dtype = DType::f32;  ///< Of the slopes.
};

/// `prelu`, with a weight of that many slopes: one for all, or one for each channel.
class PReLU : public WeightedLayer {
 public:
  explicit PReLU(int64_t num_parameters = 1, const PReLUOptions& options = {});
  Variable forward(const Variable& x) override { return prelu(x, weight()); }
};

/// `elu` with this alpha.
class ELU : public Layer {
 public:
  explicit ELU(double alpha = 1) : alpha_(alpha) {}
  Variable forward(const Variable& x) override { return elu(x, alpha_); }

 private:
  double alpha_;
};

/// `softplus` with these settings.
class Softplus : public Layer {
 public:
  explicit Softplus(double beta = 1, double threshold = 20) : beta_(beta), threshold_(threshold) {}
  Variable forward(const Variable& x) override { return softplus(x, beta_, threshold_); }

 private:
  double beta_, threshold_;
};

/// A layer that calls a function of a variable and an axis: `AlongAxis<cumsum>(1)`.
template <Variable (*Op)(const Variable&, int)>
class AlongAxis : public Layer {
 public:
  explicit AlongAxis(int axis) : axis_(axis) {}
  Variable forward(const Variable& x) override { return Op(x, axis_); }

 private:
  int axis_;
};

/// `softmax`, made with its axis: `Softmax(-1)`.
class Softmax : public AlongAxis<softmax> {
  using AlongAxis::AlongAxis;
};

/// `log_softmax`, made with its axis: `LogSoftmax(-1)`.
class LogSoftmax : public AlongAxis<log_softmax> {
  using AlongAxis::AlongAxis;
};

/// `glu` along this axis.
class GLU : public AlongAxis<glu> {
 public:
  explicit GLU(int axis = -1) : AlongAxis(axis) {}
};

/// `flatten` of the axes from `first` to `last`. By default it leaves the batch axis.
class Flatten : public Layer {
 public:
  explicit Flatten(int first = 1, int last = -1) : first_(first), last_(last) {}
  Variable forward(const Variable& x) override { return flatten(x, first_, last_); }

 private:
  int first_, last_;
};

/// `dropout` with a chance p in [0, 1], from the stream that `seed` restarts. In eval mode it
/// changes nothing.
class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5);
  Variable forward(const Variable& x) override { return dropout(x, p_, is_training()); }

 private:
  double p_;
};

}  // namespace reel::nn
