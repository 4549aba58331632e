#include <reel/optim/internal/span_driver.h>

#include <algorithm>

#include <reel/backend/cpu/parallel.h>
#include <reel/tensor/internal/norm.h>

namespace reel::detail {

void SpanDriver::clear() {
  spans_.clear();
  owners_.clear();
  starts_.clear();
  work_ = 0;
}

void SpanDriver::add(const Span& whole, size_t owner) {
  constexpr int64_t kLargestSpan = 8192;
  constexpr int64_t kCostOfStarting = 32;
  for (int64_t first = 0; first < whole.size; first += kLargestSpan) {
    const size_t offset = static_cast<size_t>(first) * size_of(whole.step.dtype);
    Span& span = spans_.emplace_back(whole);
    span.size = std::min(kLargestSpan, whole.size - first);
    span.parameter = static_cast<std::byte*>(span.parameter) + offset;
    span.gradient = static_cast<const std::byte*>(span.gradient) + offset;
    for (void*& slot : span.slots) {
      if (slot != nullptr) slot = static_cast<std::byte*>(slot) + offset;
    }
    owners_.push_back(owner);
    starts_.push_back(work_);
    work_ += span.size + kCostOfStarting;
  }
}

// Calls `body(begin, end)` on ranges of spans that hold about equal work.
template <class Body>
void SpanDriver::share_out(int64_t grain, const Body& body) const {
  const auto first_span_from = [&](int64_t work) {
    return static_cast<size_t>(std::lower_bound(starts_.begin(), starts_.end(), work) -
                               starts_.begin());
  };
  parallel_for(work_, grain, [&](int64_t begin, int64_t end) {
    body(first_span_from(begin), first_span_from(end));
  });
}

std::span<long double> SpanDriver::measure_gradients() {
  squares_.resize(spans_.size());
  share_out(kGrain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      squares_[i] = sum_of_squares(spans_[i].step.dtype, spans_[i].gradient, spans_[i].size);
    }
  });
  return squares_;
}

void SpanDriver::update(const Updater& updater) const {
  share_out(kGrain / 2, [&](size_t begin, size_t end) {
    updater.run(std::span(spans_).subspan(begin, end - begin));
  });
}

}  // namespace reel::detail
