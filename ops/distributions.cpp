#include <reel/ops/distributions.h>

#include <cfloat>
#include <cmath>

#include <reel/autograd/internal/primitives.h>
#include <reel/kernels/formulas/losses.h>
#include <reel/kernels/indexing.h>
#include <reel/ops/activations.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/formula_table.h>
#include <reel/ops/internal/fuse_floats.h>
#include <reel/ops/internal/value_checks.h>
#include <reel/ops/softmax.h>
#include <reel/tensor/internal/numbers.h>
#include <reel/tensor/internal/shapes.h>
#include <reel/tensor/internal/shared_stream.h>

namespace reel::distributions {

using namespace detail;

namespace {

constexpr const char* kDivergence = "kl_divergence";
constexpr double kLogOfRootOfTau = 0.91893853320467274;

Shape shape_of_samples(Shape asked, const Shape& batch) {
  for (const int64_t size : batch) asked.push_back(size);
  return asked;
}

Tensor uniform_noise(const Shape& shape, DType dtype, Device device, Generator* generator) {
  return draw_apart(generator,
                    [&](Generator& source) { return source.rand(shape, dtype, device); });
}

// What was computed from a parameter, in the dtype that a user gets.
Variable as_result_of(const Variable& given, const Variable& wide) {
  return cast(wide, require_floats("distribution", Precision::high, given));
}

double epsilon_for(const Variable& probs) {
  return probs.dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON;
}

// Its gradient is 0 at 0, and so near that as to overflow.
Symbol log_of_chance(Symbol chance) {
  const Symbol is_out = chance < (chance.dtype() == DType::f64 ? 1e-300 : 1e-30);
  return where(is_out, log(chance.detach()), log(where(is_out, 1, chance)));
}

// The mean of `term(sign)` over a Bernoulli's outcomes, whose logits are sign * logit.
Symbol mean_over_outcomes(Symbol logit, FunctionRef<Symbol(int sign)> term) {
  const auto share = [&](int sign) {
    const Symbol chance = sigmoid(sign * logit);
    return chance * where(chance == 0, 0, term(sign));
  };
  return share(1) + share(-1);
}

Variable scale_like(const Variable& loc, double scale) {
  require_floats("Normal", Precision::same, loc);
  return as_element("Normal", scale, loc.dtype(), loc.device());
}

}  // namespace

Normal::Normal(const Variable& loc, const Variable& scale) {
  const DType dtype = require_floats("Normal", Precision::same, loc, scale);
  broadcast(loc.shape(), scale.shape(), "Normal");
  require_each("Normal", "scale", scale, scale > 0, "positive");
  loc_ = cast(loc, dtype);
  scale_ = cast(scale, dtype);
}

Normal::Normal(const Variable& loc, double scale) : Normal(loc, scale_like(loc, scale)) {}

Shape Normal::batch_shape() const { return broadcast(loc_.shape(), scale_.shape()); }
Variable Normal::mean() const { return expand(loc_, batch_shape()); }
Variable Normal::stddev() const { return expand(scale_, batch_shape()); }

Tensor Normal::sample(const Shape& shape, Generator* generator) const {
  const NoGrad no_grad;
  return rsample(shape, generator).value();
}

Variable Normal::rsample(const Shape& shape, Generator* generator) const {
  const Variable noise = draw_apart(generator, [&](Generator& source) {
    return source.randn(shape_of_samples(shape, batch_shape()), loc_.dtype(), loc_.device());
  });
  const auto formula = [](Symbol z, Symbol loc, Symbol scale) { return loc + scale * z; };
  return fuse_floats("Normal::rsample", Precision::same, formula, noise, loc_, scale_);
}

Variable Normal::log_prob(const Variable& value) const {
  const auto formula = [](Symbol x, Symbol loc, Symbol scale) {
    const Symbol z = (x - loc) / scale;
    return -0.5 * z * z - (log(scale) + kLogOfRootOfTau);
  };
  return fuse_floats("Normal::log_prob", Precision::high, formula, taken_to(loc_.device(), value),
                     loc_, scale_);
}

Variable Normal::entropy() const {
  const auto formula = [](Symbol scale) { return log(scale) + (0.5 + kLogOfRootOfTau); };
  return fuse_floats("Normal::entropy", Precision::high, formula, stddev());
}

Variable kl_divergence(const Normal& p, const Normal& q) {
  const auto formula = [](Symbol p_loc, Symbol p_scale, Symbol q_loc, Symbol q_scale) {
    const Symbol ratio = p_scale / q_scale;
    const Symbol shift = (p_loc - q_loc) / q_scale;
    return 0.5 * ((ratio - 1) * (ratio + 1) + shift * shift) - log(ratio);
  };
  return fuse_floats(kDivergence, Precision::high, formula, p.loc_, p.scale_, q.loc_, q.scale_);
}

Categorical::Categorical(const Variable& given, bool are_logits) : are_logits_(are_logits) {
  require_floats("Categorical", Precision::same, given);
  if (given.shape().rank() == 0 || given.shape()[-1] == 0) {
    fail("Categorical: the parameter is {}; it must be [..., C], with at least one class",
         given.shape());
  }
  given_ = clone(given);
}

Categorical Categorical::from_logits(const Variable& logits) { return {logits, true}; }

Categorical Categorical::from_probs(const Variable& probs) {
  Categorical distribution(probs, false);
  require_each("Categorical", "probability", probs, probs >= 0, "at least 0");
  const Variable totals = sum(widen(probs.detach()), -1);
  require_each("Categorical", "sum of the probabilities", totals, (totals > 0) & isfinite(totals),
               "positive and finite");
  return distribution;
}

Variable Categorical::wide_probs() const {
  const Variable wide = widen(given_);
  return are_logits_ ? softmax(wide, -1) : wide / sum(wide, -1, true);
}

Variable Categorical::exact_logits() const {
  return are_logits_ ? log_softmax(widen(given_), -1)
                     : fuse_floats("log", Precision::same, log_of_chance, wide_probs());
}

Variable Categorical::wide_logits() const {
  if (are_logits_) return exact_logits();
  return log(clamp(wide_probs(), epsilon_for(given_), 1 - epsilon_for(given_)));
}

Shape Categorical::batch_shape() const { return leading(given_.shape(), 1); }
Variable Categorical::probs() const { return as_result_of(given_, wide_probs()); }
Variable Categorical::logits() const { return as_result_of(given_, wide_logits()); }
Tensor Categorical::mode() const { return argmax(given_, -1); }

Tensor Categorical::sample(const Shape& shape, Generator* generator) const {
  const Shape result = shape_of_samples(shape, batch_shape());
  if (result.numel() == 0) return Tensor::empty(result, DType::i64, given_.device());
  const NoGrad no_grad;
  const int64_t rows = batch_shape().numel();
  const Variable sums = cumsum(cast(reshape(wide_probs(), {rows, -1}), DType::f64), 1);
  const Variable totals = select(sums, 1, -1);
  require_each("Categorical::sample", "sum of the probabilities", totals, totals > 0,
               "1, so a row needs a finite logit, and none that is NaN or plus infinity");
  const Tensor noise = uniform_noise({rows, shape.numel()}, DType::f64, given_.device(), generator);
  return places_among(sums.value().contiguous(), noise)
      .transpose(0, 1)
      .contiguous()
      .reshape(result);
}

// It picks from the flat logits, so that many samples make no copy of them for each.
Variable Categorical::log_prob(const Variable& value) const {
  constexpr const char* kOp = "Categorical::log_prob";
  require_dense(kOp, value);
  if (is_floating(value.dtype()) || value.dtype() == DType::boolean)
    fail("{}: got {} values of shape {}; classes are integers", kOp, value.dtype(), value.shape());
  const Shape batch = batch_shape();
  const Shape result = broadcast(value.shape(), batch, kOp);
  const int64_t classes = given_.shape()[-1];
  require_each(kOp, "class", value, (value >= 0) & (value < classes),
               fmt::format("in [0, {})", classes).c_str());
  const Tensor starts = arange(0, given_.shape().numel(), classes).to(given_.device());
  const Tensor places =
      brought_to(kOp, given_.value(), value.value()).to(DType::i64) + starts.reshape(batch);
  const Variable picked = index_select(flatten(wide_logits()), 0, places.reshape({places.numel()}));
  return as_own_result(reshape(as_result_of(given_, picked), result));
}

Variable Categorical::entropy() const {
  return as_result_of(given_, -sum(weighted(exact_logits(), wide_probs()), -1));
}

Variable kl_divergence(const Categorical& p, const Categorical& q) {
  const DType dtype = require_floats(kDivergence, Precision::high, p.given_, q.given_);
  if (p.given_.shape()[-1] != q.given_.shape()[-1]) {
    fail("{}: the parameters are {} and {}; they must have the same number of classes", kDivergence,
         p.given_.shape(), q.given_.shape());
  }
  broadcast(p.batch_shape(), q.batch_shape(), kDivergence);
  return cast(sum(weighted(p.exact_logits() - q.exact_logits(), p.wide_probs()), -1), dtype);
}

Bernoulli::Bernoulli(const Variable& given, bool are_logits)
    : given_(given), are_logits_(are_logits) {
  require_floats("Bernoulli", Precision::same, given);
}

Bernoulli Bernoulli::from_logits(const Variable& logits) { return {logits, true}; }

Bernoulli Bernoulli::from_probs(const Variable& probs) {
  Bernoulli distribution(probs, false);
  require_each("Bernoulli", "probability", probs, (probs >= 0) & (probs <= 1), "in [0, 1]");
  return distribution;
}

Variable Bernoulli::wide_probs() const {
  return are_logits_ ? sigmoid(widen(given_)) : widen(given_);
}

Variable Bernoulli::exact_logits() const {
  if (are_logits_) return widen(given_);
  const auto formula = [](Symbol p) { return log_of_chance(p) - log_of_chance(1 - p); };
  return fuse_floats("logit", Precision::same, formula, widen(given_));
}

Variable Bernoulli::wide_logits() const {
  if (are_logits_) return exact_logits();
  const double most = std::log(1 / epsilon_for(given_) - 1);
  return clamp(exact_logits(), -most, most);
}

Shape Bernoulli::batch_shape() const { return given_.shape(); }
Variable Bernoulli::probs() const { return as_result_of(given_, wide_probs()); }
Variable Bernoulli::logits() const { return as_result_of(given_, wide_logits()); }

Tensor Bernoulli::sample(const Shape& shape, Generator* generator) const {
  const NoGrad no_grad;
  if (are_logits_) require_each("Bernoulli::sample", "logit", given_, ~isnan(given_), "a number");
  const Variable chances = wide_probs();
  const Tensor noise = uniform_noise(shape_of_samples(shape, batch_shape()), chances.dtype(),
                                     given_.device(), generator);
  return (noise < chances).to(given_.dtype());
}

Variable Bernoulli::log_prob(const Variable& value) const {
  constexpr const char* kOp = "Bernoulli::log_prob";
  require_dense(kOp, value);
  Variable outcome = taken_to(given_.device(), value);
  if (value.dtype() == DType::boolean) {
    outcome = cast(outcome, given_.dtype());
  } else {
    require_each(kOp, "value", value, (value >= 0) & (value <= 1), "in [0, 1]");
  }
  const DType dtype = require_floats(kOp, Precision::high, given_, outcome);
  broadcast(given_.shape(), value.shape(), kOp);
  return -apply_as(dtype, kFormula<formulas::BinaryCrossEntropy>, wide_logits(), outcome);
}

Variable Bernoulli::entropy() const {
  const auto formula = [](Symbol logit) {
    const Symbol size = where(logit < 0, -logit, logit);  // `abs` would lose the curvature at 0.
    const Symbol rare = sigmoid(-size);
    return rare * where(rare == 0, 0, size) - logsigmoid(size);
  };
  return as_result_of(given_,
                      fuse_floats("Bernoulli::entropy", Precision::same, formula, exact_logits()));
}

Variable kl_divergence(const Bernoulli& p, const Bernoulli& q) {
  const DType dtype = require_floats(kDivergence, Precision::high, p.given_, q.given_);
  const auto formula = [](Symbol own, Symbol other) {
    return mean_over_outcomes(
        own, [&](int sign) { return logsigmoid(sign * own) - logsigmoid(sign * other); });
  };
  return cast(
      fuse_floats(kDivergence, Precision::same, formula, p.exact_logits(), q.exact_logits()),
      dtype);
}

}  // namespace reel::distributions
