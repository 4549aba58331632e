#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <reel/optim/updater.h>

namespace reel::detail {

/// The spans of one step. Each pass over them is one parallel region, shared out by element count.
/// It keeps its memory from step to step.
class SpanDriver {
 public:
  void clear();

  /// Cuts `whole` into pieces whose sizes depend on nothing but its own. `owner` is the caller's
  /// name for it.
  void add(const Span& whole, size_t owner);

  std::span<Span> spans() { return spans_; }
  size_t owner_of(size_t span) const { return owners_[span]; }

  /// Reads the gradients and returns each span's sum of squares.
  std::span<long double> measure_gradients();

  void update(const Updater& updater) const;

 private:
  template <class Body>
  void share_out(int64_t grain, const Body& body) const;

  std::vector<Span> spans_;
  std::vector<size_t> owners_;
  std::vector<int64_t> starts_;  // The work before each span.
  std::vector<long double> squares_;
  int64_t work_ = 0;
};

}  // namespace reel::detail
