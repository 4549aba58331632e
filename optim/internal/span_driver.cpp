#include <reel/optim/internal/span_driver.h>

#include <algorithm>

#include <reel/backend/cpu/parallel.h>
#include <reel/tensor/internal/norm.h>
#include <utility>

namespace reel::detail {

namespace {

constexpr int64_t kLargestSpan = 8192;

int64_t rows_in_a_span(const Update& update) {
  return std::max<int64_t>(1, kLargestSpan / update.width);
}

}  // namespace

void SpanDriver::cut(std::span<const Update> updates) {
  updates_ = updates;
  spans_.clear();
  starts_.clear();
  work_ = 0;
  for (const Update& update : updates) {
    if (update.size == 0) continue;
    switch (update.rows) {
      case Update::Rows::dense: cut_elements(update); break;
      case Update::Rows::listed: cut_listed_rows(update); break;
      case Update::Rows::all: cut_all_rows(update); break;
    }
  }
}

void SpanDriver::cut_elements(const Update& update) {
  for (int64_t begin = 0; begin < update.size; begin += kLargestSpan) {
    add(update, begin, std::min(begin + kLargestSpan, update.size), {});
  }
}

void SpanDriver::cut_listed_rows(const Update& update) {
  for (std::span<const int64_t> rest = update.ids; !rest.empty();) {
    const std::span<const int64_t> ids =
        rest.first(std::min(rows_in_a_span(update), std::ssize(rest)));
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
  const void* gradient =
      static_cast<const std::byte*>(update.gradient) + first * size_of(update.step.dtype);
  spans_.push_back({&update, begin, end, gradient, size, ids});
  starts_.push_back(work_);
  work_ += (update.rows == Update::Rows::listed ? size : end - begin) + kCostOfStarting;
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
  squares_of_spans_.resize(spans_.size());
  share_out(kGrain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const Span& span = spans_[i];
      squares_of_spans_[i] =
          sum_of_squares(span.update->step.dtype, span.gradient, span.gradient_size);
    }
  });
  squares_of_updates_.assign(updates_.size(), 0);
  for (size_t i = 0; i < spans_.size(); ++i) {
    squares_of_updates_[spans_[i].update - updates_.data()] += squares_of_spans_[i];
  }
  return squares_of_updates_;
}

void SpanDriver::update(const Updater& updater) const {
  share_out(kGrain / 2, [&](size_t begin, size_t end) {
    updater.run(std::span(spans_).subspan(begin, end - begin));
  });
}

}  // namespace reel::detail
