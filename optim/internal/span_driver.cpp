#include <reel/optim/internal/span_driver.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <reel/backend/cpu/float_mode.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/optim/cuda/kernels.h>
#include <reel/optim/internal/staged_span.h>
#include <reel/optim/internal/trial.h>
#include <reel/tensor/internal/norm.h>
#include <reel/tensor/internal/row_groups.h>

namespace reel::detail {

namespace {

using Parts = StagedSpan::Parts;

int64_t rows_in_a_span(const Update& update) {
  return std::max<int64_t>(1, kLargestSpan / update.width);
}

// Squares that overflowed, or were lost below the normal range, are summed again from terms that a
// power of two brings back within it.
template <class T>
double rescue_scale(double sum) {
  constexpr double kUp = sizeof(T) == 4 ? 0x1p80 : 0x1p600;
  if (sum < kSafeSumOfSquares<T>) return kUp;
  return std::isinf(sum) ? 1 / kUp : 1;
}

void measure_terms(const Span& span, Squares* squares) {
  const Update& update = *span.update;
  std::array<double, 2> scales{1, 1};
  std::array<double, 2> sums{};
  if (update.updater->facts().needs_norms) {
    const StagedSpan staged(span, Parts::all);
    const FlushDenormals flush;
    sums = update.updater->sum_norm_squares(staged.span(), scales);
    visit_real(update.step.dtype,
               [&]<class T>() { scales = {rescue_scale<T>(sums[0]), rescue_scale<T>(sums[1])}; });
    if (scales[0] != 1 || scales[1] != 1)
      sums = update.updater->sum_norm_squares(staged.span(), scales);
  }
  for (int i = 0; i < 2; ++i) squares[i] = Squares::from_sum(sums[i], scales[i]);
}

// Whether its gradient is finite and far from risky. Sizes, unlike
// squares, are never slow denormals, and memory serves four streams faster than one.
bool is_usual(const Span& span) {
  if (span.update->is_checked) return true;
  if (span.update->terms != nullptr) return false;
  return visit_float(span.update->gradient_dtype, [&]<class Element>() {
    using T = Widened<Element>;
    const auto* values = static_cast<const Element*>(span.gradient);
    const int64_t count = span.gradient_size;
    return simd::vectorize<T>([=]<class V>() {
      const int64_t part = count / (4 * V::kLanes) * V::kLanes;
      std::array<V, 4> sizes{};
      for (int64_t i = 0; i < part; i += V::kLanes)
        simd::unroll<4>([&](auto k) { sizes[k] = sizes[k] + abs(V::load(values + k * part + i)); });
      V total = sizes[0] + sizes[1] + sizes[2] + sizes[3];
      simd::for_each_vector<V>(count - 4 * part,
                               [&](auto at) { total = total + abs(at.load(values + 4 * part)); });
      return total.sum_of_lanes() < 0x1p26;
    });
  });
}

Squares squares_of_gradient(const Span& span) {
  const DType dtype = span.update->gradient_dtype;
  if (span.update->terms == nullptr)
    return sum_of_squares(dtype, span.gradient, span.gradient_size);
  const StagedSpan staged(span, Parts::gradient);
  return sum_of_squares(widened(dtype), staged.span().gradient, span.gradient_size);
}

// The update runs on copies, so rules need no second loop.
template <class T>
Outcome try_span(const Span& span) {
  const FlushDenormals flush;
  const Update& update = *span.update;
  const StagedSpan after(span, Parts::copies);
  update.updater->update({&after.span(), 1});
  const T slot_limit = update.updater->facts().has_coded_slots ? kLargestCoded : INFINITY;
  Outcome worst = Outcome::usual;
  for (size_t which = 0; which <= kMaxSlots; ++which) {
    const auto* values = static_cast<const T*>(after.span().copy(which));
    if (values == nullptr) continue;
    const T limit = which == 0 ? overflow_limit<T>(update) : slot_limit;
    const double usual = std::min<T>(limit, kLargeValue);
    const int64_t count = after.size_of_copy(which);
    if (sum_of_squares(dtype_of<T>(), values, count).total() < usual * usual / 2) continue;
    const StagedSpan before(span, Parts::copies);
    const auto* old_values = static_cast<const T*>(before.span().copy(which));
    for (int64_t i = 0; i < count; ++i)
      worst = std::max(worst, outcome_of(old_values[i], values[i], limit));
  }
  return worst;
}

// Leaves 0, 1 or an infinity, so that the sum over an update's spans tells the worst outcome.
void weigh_outcome(const Span& span, Squares* weight) {
  Outcome outcome = Outcome::usual;
  if (is_risky(*span.update))
    outcome = visit_real(span.update->step.dtype, [&]<class T>() { return try_span<T>(span); });
  *weight = Squares::of(outcome == Outcome::large ? 1.0F : 0.0F);
  if (outcome == Outcome::not_finite) *weight = Squares::of(INFINITY);
}

}  // namespace

void SpanDriver::cut(std::span<const Update> updates) {
  updates_ = updates;
  spans_.clear();
  starts_.clear();
  work_ = 0;
  uses_gpus_ = false;
  for (const Update& update : updates) {
    uses_gpus_ |= !update.device.is_cpu();
    if (update.size == 0 || !update.device.is_cpu()) continue;
    switch (update.rows) {
      case Update::Rows::dense: cut_elements(update); break;
      case Update::Rows::listed: cut_listed_rows(update); break;
      case Update::Rows::all: cut_all_rows(update); break;
    }
  }
}

void SpanDriver::cut_elements(const Update& update) {
  const int64_t length = update.width == 0 ? kLargestSpan : rows_in_a_span(update) * update.width;
  for (int64_t begin = 0; begin < update.size; begin += length)
    add(update, begin, std::min(begin + length, update.size), {});
}

void SpanDriver::cut_listed_rows(const Update& update) {
  for (std::span<const int64_t> rest = update.ids; !rest.empty();) {
    const std::span<const int64_t> ids =
        rest.first(std::min<int64_t>(rows_in_a_span(update), std::ssize(rest)));
    add(update, ids.front() * update.width, (ids.back() + 1) * update.width, ids);
    rest = rest.subspan(ids.size());
  }
}

void SpanDriver::cut_all_rows(const Update& update) {
  const int64_t length = rows_in_a_span(update) * update.width;
  auto first = update.ids.begin();
  for (int64_t begin = 0; begin < update.size; begin += length) {
    const int64_t end = std::min(begin + length, update.size);
    const auto last = std::lower_bound(first, update.ids.end(), end / update.width);
    add(update, begin, end, {std::exchange(first, last), last});
  }
}

void SpanDriver::add(const Update& update, int64_t begin, int64_t end,
                     std::span<const int64_t> ids) {
  constexpr int64_t kCostOfStarting = 32;
  const bool is_dense = update.rows == Update::Rows::dense;
  const int64_t first = is_dense ? begin : (ids.data() - update.ids.data()) * update.width;
  const int64_t size = is_dense ? end - begin : std::ssize(ids) * update.width;
  Span& span = spans_.emplace_back(Span{&update, begin, end, nullptr, size, ids});
  starts_.push_back(work_);
  work_ += span.size() + kCostOfStarting;
  if (update.terms == nullptr) {
    span.gradient =
        static_cast<const std::byte*>(update.gradient) + first * size_of(update.gradient_dtype);
    return;
  }
  constexpr int64_t kTermsWorthAnUpdate = 8;
  work_ += update.terms->terms_in(first / update.width, std::ssize(ids)) * update.width /
           kTermsWorthAnUpdate;
}

// Calls `body(begin, end)` on ranges of spans that hold about equal work.
template <class Body>
void SpanDriver::share_out(const Body& body) const {
  const auto first_span_from = [&](int64_t work) {
    return static_cast<size_t>(std::lower_bound(starts_.begin(), starts_.end(), work) -
                               starts_.begin());
  };
  parallel_for(work_, kGrain, [&](int64_t begin, int64_t end) {
    body(first_span_from(begin), first_span_from(end));
  });
}

template <class Measure>
std::span<Squares> SpanDriver::measure(size_t sums_for_each, const Measure& measure_span) {
  squares_of_spans_.resize(spans_.size() * sums_for_each);
  share_out([&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i)
      measure_span(spans_[i], &squares_of_spans_[i * sums_for_each]);
  });
  squares_of_updates_.assign(updates_.size() * sums_for_each, Squares{});
  for (size_t i = 0; i < spans_.size(); ++i) {
    const size_t first = (spans_[i].update - updates_.data()) * sums_for_each;
    for (size_t k = 0; k < sums_for_each; ++k) {
      squares_of_updates_[first + k] += squares_of_spans_[i * sums_for_each + k];
    }
  }
  return squares_of_updates_;
}

std::span<Squares> SpanDriver::measure_gradients(bool is_rough) {
  const std::span<Squares> sums = measure(1, [=](const Span& span, Squares* squares) {
    *squares = is_rough && is_usual(span) ? Squares{} : squares_of_gradient(span);
  });
  if constexpr (kHasCuda) {
    if (uses_gpus_) gpu::measure_gradients(updates_, sums);
  }
  return sums;
}

std::span<Squares> SpanDriver::measure_norm_terms() {
  const std::span<Squares> sums = measure(2, measure_terms);
  if constexpr (kHasCuda) {
    if (uses_gpus_) gpu::measure_norm_terms(updates_, sums);
  }
  return sums;
}

Findings SpanDriver::try_out() {
  Findings findings;
  if (std::ranges::none_of(updates_, is_risky)) return findings;
  if constexpr (kHasCuda) {
    if (uses_gpus_) findings = gpu::try_out(updates_);
  }
  const std::span<Squares> weights = measure(1, weigh_outcome);
  for (int i = 0; i < std::ssize(weights); ++i) {
    if (!weights[i].is_finite()) findings.bad_update = std::min(findings.bad_update, i);
    if (weights[i].total() > 0) findings.has_large_values = 1;
  }
  return findings;
}

void SpanDriver::update() const {
  if constexpr (kHasCuda) {
    if (uses_gpus_) gpu::update(updates_);
  }
  share_out([&](size_t begin, size_t end) {
    const FlushDenormals flush;
    for (std::span rest = std::span(spans_).subspan(begin, end - begin); !rest.empty();) {
      const Update& first = *rest.front().update;
      size_t count = 1;
      if (StagedSpan::is_needed(first)) {
        const StagedSpan staged(rest.front(), Parts::all);
        first.updater->update({&staged.span(), 1});
        staged.store();
      } else {
        const auto is_alike = [&](const Update& next) {
          return next.updater == first.updater && !StagedSpan::is_needed(next);
        };
        while (count < rest.size() && is_alike(*rest[count].update)) ++count;
        first.updater->update(rest.first(count));
      }
      rest = rest.subspan(count);
    }
  });
}

}  // namespace reel::detail
