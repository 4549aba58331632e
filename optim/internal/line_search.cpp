// Nocedal and Wright's bracketing and zoom (Numerical Optimization, algorithms 3.5 and 3.6).

#include <reel/optim/internal/line_search.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include <reel/ops/elementwise.h>
#include <reel/ops/reduce.h>

namespace reel::detail::lbfgs {
namespace {

// The share of the starting slope that a step must gain, and the share that may be left after it.
constexpr double kLeastGain = 1e-4, kSteepestSlope = 0.9;
// Of a bracket, in any one element.
constexpr double kNarrowest = 1e-9;

struct Probe : Point {
  double step, slope;
};

// Where the cubic with the losses and slopes of both is least, within the bounds.
double cubic_minimum(const Probe& a, const Probe& b, double lower, double upper) {
  const double width = b.step - a.step;
  const double bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
  const double step = b.step - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return std::isnan(step) ? std::midpoint(lower, upper) : std::clamp(step, lower, upper);
}

class LineSearch {
 public:
  LineSearch(const Point& start, const Tensor& direction,
             FunctionRef<Point(const Tensor&)> evaluate, const SearchLimits& limits)
      : start_{start, 0, dot(start.gradient, direction)},
        direction_(direction),
        evaluate_(evaluate),
        limits_(limits) {}

  // Takes ever longer steps, until one is good or has passed a minimum.
  Probe run() {
    const bool descends = std::isfinite(start_.slope) && start_.slope < -limits_.tolerance;
    if (!descends || !has_trials_left()) return start_;
    Probe previous = start_;
    Probe next = probe(limits_.first_step);
    while (has_trials_left()) {
      if (!gains_enough(next) || (trials_ > 2 && next.loss >= previous.loss))
        return zoom(previous, next);
      if (is_flat_enough(next)) return next;
      if (next.slope >= 0) return zoom(previous, next);
      const double shortest = next.step + 0.01 * (next.step - previous.step);
      const double step = cubic_minimum(previous, next, shortest, 10 * next.step);
      previous = std::exchange(next, probe(step));
    }
    return next.loss < start_.loss ? next : start_;
  }

 private:
  bool has_trials_left() const { return trials_ < limits_.trials; }

  // One where anything is not finite counts as infinitely high.
  Probe probe(double step) {
    ++trials_;
    Probe result{evaluate_(start_.position + direction_ * step), step, 0};
    result.slope = dot(result.gradient, direction_);
    if (!std::isfinite(result.loss) || !std::isfinite(result.slope) ||
        !std::isfinite(largest(result.position)))
      result.loss = std::numeric_limits<double>::infinity();
    return result;
  }

  // It asks for no gain that rounding would hide.
  bool gains_enough(const Probe& at) const {
    const double wanted = -kLeastGain * at.step * start_.slope;
    const bool would_show = wanted > std::abs(start_.loss) * precision_of(direction_) / 2;
    return at.loss <= start_.loss - (would_show ? wanted : 0);
  }

  bool is_flat_enough(const Probe& at) const {
    return std::abs(at.slope) <= -kSteepestSlope * start_.slope;
  }

  // Narrows a bracket that has a minimum in it.
  Probe zoom(Probe low, Probe high) {
    const double narrowest = std::min(limits_.tolerance, kNarrowest) / largest(direction_);
    if (high.loss < low.loss) std::swap(low, high);
    while (has_trials_left() && std::abs(high.step - low.step) > narrowest) {
      const double step = step_between(low, high);
      if (step == low.step || step == high.step) break;
      const Probe next = probe(step);
      if (next.loss == low.loss && next.slope == low.slope) break;  // Rounding gave it again.
      if (!gains_enough(next) || next.loss >= low.loss) {
        high = next;
        if (high.loss < low.loss) std::swap(low, high);
        continue;
      }
      if (is_flat_enough(next)) return next;
      if (next.slope * (high.step - low.step) >= 0) high = low;
      low = next;
    }
    return low;
  }

  // It comes within a tenth of the bracket's ends only if the last one did not.
  double step_between(const Probe& low, const Probe& high) {
    // Nothing says how far too long such a step was, so it shrinks fast until one has worked.
    if (std::isinf(high.loss)) return std::lerp(low.step, high.step, low.step == 0 ? 0.1 : 0.5);
    const auto [lower, upper] = std::minmax(low.step, high.step);
    const double step = cubic_minimum(low, high, lower, upper);
    const double margin = 0.1 * (upper - lower);
    const double inner = std::clamp(step, lower + margin, upper - margin);
    was_near_an_end_ = !was_near_an_end_ && step != inner && lower < step && step < upper;
    return was_near_an_end_ ? step : inner;
  }

  Probe start_;
  Tensor direction_;
  FunctionRef<Point(const Tensor&)> evaluate_;
  SearchLimits limits_;
  int64_t trials_ = 0;
  bool was_near_an_end_ = false;
};

}  // namespace

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item(); }

double largest(const Tensor& vector) { return max(abs(vector)).item(); }

double precision_of(const Tensor& vector) {
  return vector.dtype() == DType::f64 ? std::numeric_limits<double>::epsilon()
                                      : std::numeric_limits<float>::epsilon();
}

std::optional<Point> search_line(const Point& start, const Tensor& direction,
                                 FunctionRef<Point(const Tensor& position)> evaluate,
                                 const SearchLimits& limits) {
  const Probe found = LineSearch(start, direction, evaluate, limits).run();
  if (found.step == 0) return std::nullopt;
  return Point{found.position, found.gradient, found.loss};
}

}  // namespace reel::detail::lbfgs
