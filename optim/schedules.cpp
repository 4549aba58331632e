#include <reel/optim/schedules.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <reel/base/internal/option_checks.h>

namespace reel::optim {
namespace {

using detail::fail;
using detail::require_non_negative;
using detail::require_positive;

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

double along_cosine(double from, double to, double done) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * done)) / 2;
}

double periods(const auto& decay, int64_t n) {
  const double exact = ratio(n, decay.decay_steps);
  return decay.staircase ? std::floor(exact) : exact;
}

void check_decay(const char* name, const auto& decay) {
  require_non_negative(name, "lr", decay.lr);
  require_positive(name, "decay_steps", decay.decay_steps);
  require_non_negative(name, "decay_rate", decay.decay_rate);
}

}  // namespace

double PiecewiseDecay::operator()(int64_t n) const {
  if (values.size() != boundaries.size() + 1) check();
  return values[std::upper_bound(boundaries.begin(), boundaries.end(), n) - boundaries.begin()];
}

void PiecewiseDecay::check() const {
  if (values.size() != boundaries.size() + 1) {
    fail("PiecewiseDecay: got {} boundaries and {} values; there must be one value more",
         boundaries.size(), values.size());
  }
  for (const double value : values) require_non_negative("PiecewiseDecay", "a value", value);
  const auto wrong = std::adjacent_find(boundaries.begin(), boundaries.end(), std::greater_equal());
  if (wrong != boundaries.end()) {
    fail("PiecewiseDecay: boundary {} follows {}; they must ascend", wrong[1], wrong[0]);
  }
}

double ExponentialDecay::operator()(int64_t n) const {
  return lr * std::pow(decay_rate, periods(*this, n));
}

void ExponentialDecay::check() const { check_decay("ExponentialDecay", *this); }

double NaturalExpDecay::operator()(int64_t n) const {
  return lr * std::exp(-decay_rate * periods(*this, n));
}

void NaturalExpDecay::check() const { check_decay("NaturalExpDecay", *this); }

double InverseTimeDecay::operator()(int64_t n) const {
  return lr / (1 + decay_rate * periods(*this, n));
}

void InverseTimeDecay::check() const { check_decay("InverseTimeDecay", *this); }

double PolynomialDecay::operator()(int64_t n) const {
  const double spans = ratio(n, decay_steps);
  const double done = cycle ? spans / std::max(1.0, std::ceil(spans)) : std::min(spans, 1.0);
  return (lr - end_lr) * std::pow(1 - done, power) + end_lr;
}

void PolynomialDecay::check() const {
  require_non_negative("PolynomialDecay", "lr", lr);
  require_positive("PolynomialDecay", "decay_steps", decay_steps);
  require_non_negative("PolynomialDecay", "end_lr", end_lr);
  require_non_negative("PolynomialDecay", "power", power);
}

double CosineDecay::operator()(int64_t n) const {
  return along_cosine(lr, 0, std::floor(ratio(n, steps_per_epoch)) / static_cast<double>(epochs));
}

void CosineDecay::check() const {
  require_non_negative("CosineDecay", "lr", lr);
  require_positive("CosineDecay", "steps_per_epoch", steps_per_epoch);
  require_positive("CosineDecay", "epochs", epochs);
}

double CosineAnnealing::operator()(int64_t n) const {
  return along_cosine(lr, min_lr, ratio(std::min(n, total_steps), total_steps));
}

void CosineAnnealing::check() const {
  detail::require_rate_and_floor("CosineAnnealing", lr, min_lr);
  require_positive("CosineAnnealing", "total_steps", total_steps);
}

double NoamDecay::operator()(int64_t n) const {
  const double k = static_cast<double>(n) + 1;
  return lr / std::sqrt(d_model) * std::min(1 / std::sqrt(k), k * std::pow(warmup_steps, -1.5));
}

void NoamDecay::check() const {
  require_positive("NoamDecay", "d_model", d_model);
  require_positive("NoamDecay", "warmup_steps", warmup_steps);
  require_non_negative("NoamDecay", "lr", lr);
}

double LinearWarmup::operator()(int64_t n) const {
  if (n >= warmup_steps) return then.at(n - warmup_steps);
  return std::lerp(start_lr, then.at(0), ratio(n, warmup_steps));
}

void LinearWarmup::check() const {
  require_non_negative("LinearWarmup", "warmup_steps", static_cast<double>(warmup_steps));
  require_non_negative("LinearWarmup", "start_lr", start_lr);
}

double OneCycle::operator()(int64_t n) const {
  struct Point {
    double step, lr;
  };
  const double first_lr = max_lr / div_factor;
  const Point peak{pct_start * static_cast<double>(total_steps) - 1, max_lr};
  const std::array<Point, 4> points{
      {{0, first_lr},
       peak,
       three_phase ? Point{2 * peak.step, first_lr} : peak,
       {static_cast<double>(total_steps - 1), first_lr / final_div_factor}}};
  const auto step = static_cast<double>(std::min(n, total_steps - 1));
  size_t next = 1;
  while (step > points[next].step && next + 1 < points.size()) ++next;
  const Point& from = points[next - 1];
  const Point& to = points[next];
  const double done = to.step == from.step ? 1 : (step - from.step) / (to.step - from.step);
  return linear ? std::lerp(from.lr, to.lr, done) : along_cosine(from.lr, to.lr, done);
}

void OneCycle::check() const {
  require_non_negative("OneCycle", "max_lr", max_lr);
  require_positive("OneCycle", "total_steps", total_steps);
  detail::require_chance("OneCycle", "pct_start", pct_start);
  require_positive("OneCycle", "div_factor", div_factor);
  require_positive("OneCycle", "final_div_factor", final_div_factor);
}

}  // namespace reel::optim
