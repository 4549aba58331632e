#include <reel/hooks/statistics.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include <reel/autograd/internal/primitives.h>
#include <reel/backend/internal/squares.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/mutex.h>

namespace reel::hooks {
namespace {

struct Sums {
  static constexpr double kUnit = 0x1p64;

  int64_t calls = 0, elements = 0, zeros = 0, non_finite = 0;
  double min = INFINITY, max = -INFINITY;
  double sum = 0;
  double sum_in_units = 0;  // For when `sum` overflows.
  detail::Squares squares{};

  void add(double x) {
    if (!std::isfinite(x)) return static_cast<void>(++non_finite);
    zeros += x == 0 ? 1 : 0;
    min = std::min(min, x);
    max = std::max(max, x);
    sum += x;
    sum_in_units += x / kUnit;
    squares += detail::Squares::of(x);
  }

  Sums operator+(const Sums& more) const {
    return {calls + more.calls,      elements + more.elements,
            zeros + more.zeros,      non_finite + more.non_finite,
            std::min(min, more.min), std::max(max, more.max),
            sum + more.sum,          sum_in_units + more.sum_in_units,
            squares + more.squares};
  }

  Summary summary() const {
    if (elements == non_finite) return {calls, elements, zeros, non_finite};
    const auto count = static_cast<double>(elements - non_finite);
    const double mean = std::isfinite(sum) ? sum / count : sum_in_units / count * kUnit;
    return {calls,         elements, zeros, non_finite, min, max, std::clamp(mean, min, max),
            squares.norm()};
  }
};

Sums sums_of(const Variable& x) {
  const Tensor values = (x.is_dense() ? x.value() : x.selected_rows().merged().values())
                            .to(Device::cpu())
                            .to(detail::widened(x.dtype()))
                            .contiguous();
  Sums sums{.calls = 1, .elements = x.shape().numel()};
  detail::visit_real(values.dtype(), [&]<class T>() {
    for (const T value : std::span(values.data<T>(), values.numel())) sums.add(value);
  });
  if (const int64_t absent = sums.elements - values.numel(); absent > 0) {
    sums = sums + Sums{.zeros = absent, .min = 0, .max = 0};
  }
  return sums;
}

}  // namespace

struct Statistics::State {
  detail::Mutex mutex;
  Sums last, total;
};

Statistics::Statistics() : state_(std::make_shared<State>()) {}

Statistics::State& Statistics::state() const {
  if (state_ == nullptr) detail::fail("Statistics: it has been moved from; give the hook a copy");
  return *state_;
}

void Statistics::operator()(const Variable& grad) const {
  const Sums sums = sums_of(grad);
  const std::scoped_lock lock(state().mutex);
  state().last = sums;
  state().total = state().total + sums;
}

Summary Statistics::last() const {
  const std::scoped_lock lock(state().mutex);
  return state().last.summary();
}

Summary Statistics::total() const {
  const std::scoped_lock lock(state().mutex);
  return state().total.summary();
}

void Statistics::reset() {
  const std::scoped_lock lock(state().mutex);
  state().last = state().total = {};
}

std::string to_string(const Summary& summary) {
  return fmt::format(
      "calls {}, elements {}, zeros {}, non-finite {}, min {:.4g}, max {:.4g}, mean {:.4g}, norm "
      "{:.4g}",
      summary.calls, summary.elements, summary.zeros, summary.non_finite, summary.min, summary.max,
      summary.mean, summary.norm);
}

}  // namespace reel::hooks
