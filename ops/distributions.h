#pragma once

#include <reel/autograd/variable.h>
#include <reel/tensor/random.h>

// A distribution stands for a *batch* of independent ones. Its parameters are dense floats. As in
// PyTorch, a Categorical copies its parameter, and the others keep handles to theirs. Samples have
// the shape that is asked for, and then the batch's. They come from the given generator, or else
// from the stream that `seed` restarts; as for `dropout`, that gives each process of a job its own.
//
// A value broadcasts against the batch. What has a probability of 0, or a logit of minus infinity,
// adds 0 to an entropy, a divergence and their gradients. Halves are computed in f32, and under
// `Autocast` those results are f32. Checking a scale, a probability or a class waits for a GPU.
namespace reel::distributions {

/// The bell curve.
class Normal {
 public:
  /// Of its mean and its standard deviation, which is positive. They broadcast.
  Normal(const Variable& loc, const Variable& scale);
  Normal(const Variable& loc, double scale);

  /// The parameters have it once they are broadcast.
  Shape batch_shape() const;
  /// These two have the batch's shape.
  Variable mean() const;
  Variable stddev() const;

  /// It has no gradient.
  Tensor sample(const Shape& shape = {}, Generator* generator = nullptr) const;
  /// The same numbers as loc + scale * noise, through which gradients reach both.
  Variable rsample(const Shape& shape = {}, Generator* generator = nullptr) const;
  /// The log of the density.
  Variable log_prob(const Variable& value) const;
  /// In nats.
  Variable entropy() const;

 private:
  friend Variable kl_divergence(const Normal& p, const Normal& q);

  Variable loc_, scale_;
};

/// One of the classes 0 to C - 1. Its parameter is [..., C].
class Categorical {
 public:
  /// Of weights that are finite and not negative. It divides them by their sum, which is positive.
  static Categorical from_probs(const Variable& probs);
  /// Of the logs of such weights. Minus infinity masks a class.
  static Categorical from_logits(const Variable& logits);

  /// The parameter's, without its last axis.
  Shape batch_shape() const;
  /// [..., C], adding up to 1.
  Variable probs() const;
  /// Their logs. As in PyTorch, those of `from_probs` see no probability within the machine epsilon
  /// of 0 or 1.
  Variable logits() const;
  /// The first of the likeliest classes, as i64.
  Tensor mode() const;

  /// i64. It throws if all of a row's classes are masked.
  Tensor sample(const Shape& shape = {}, Generator* generator = nullptr) const;
  /// The `logits` of classes, which have any integer dtype.
  Variable log_prob(const Variable& value) const;
  /// In nats.
  Variable entropy() const;

 private:
  friend Variable kl_divergence(const Categorical& p, const Categorical& q);
  Categorical(const Variable& given, bool are_logits);
  Variable wide_probs() const;
  Variable wide_logits() const;
  Variable exact_logits() const;

  Variable given_;
  bool are_logits_;
};

/// 1 or 0.
class Bernoulli {
 public:
  /// Of the chance of 1, in [0, 1].
  static Bernoulli from_probs(const Variable& probs);
  /// Of the log of its odds, which may be infinite.
  static Bernoulli from_logits(const Variable& logits);

  /// The parameter's.
  Shape batch_shape() const;
  /// The chance of 1.
  Variable probs() const;
  /// The log of its odds. As in PyTorch, that of `from_probs` sees no probability within the
  /// machine epsilon of 0 or 1.
  Variable logits() const;

  /// In the parameter's dtype.
  Tensor sample(const Shape& shape = {}, Generator* generator = nullptr) const;
  /// By the `logits`, of booleans or of floats in [0, 1]. A fraction weighs both outcomes.
  Variable log_prob(const Variable& value) const;
  /// In nats.
  Variable entropy() const;

 private:
  friend Variable kl_divergence(const Bernoulli& p, const Bernoulli& q);
  Bernoulli(const Variable& given, bool are_logits);
  Variable wide_probs() const;
  Variable wide_logits() const;
  Variable exact_logits() const;

  Variable given_;
  bool are_logits_;
};

/// The mean under p of log p - log q. Their batches broadcast. It is infinite where q rules out
/// what p allows.
Variable kl_divergence(const Normal& p, const Normal& q);
Variable kl_divergence(const Categorical& p, const Categorical& q);
Variable kl_divergence(const Bernoulli& p, const Bernoulli& q);

}  // namespace reel::distributions
