#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <reel/backend/internal/squares.h>
#include <reel/optim/internal/verdict.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// The spans of one step. Each pass over them is one parallel region, shared out by element count.
/// It keeps its memory from step to step. Updates on GPUs are handed to their kernels.
class SpanDriver {
 public:
  /// Cuts each update into spans whose sizes depend on nothing but itself. The updates must stay in
  /// place, and only their stages may change.
  void cut(std::span<const Update> updates);

  /// Reads the gradients and returns each update's sum of squares. A rough one leaves out
  /// the spans that are of usual size.
  std::span<Squares> measure_gradients(bool is_rough);
  /// Likewise of the two terms of the rules that need norms, side by side. It changes nothing.
  std::span<Squares> measure_norm_terms();
  /// Makes the risky updates on copies. It changes nothing.
  Findings try_out();
  void update() const;

 private:
  void cut_elements(const Update& update);
  void cut_listed_rows(const Update& update);
  void cut_all_rows(const Update& update);
  void add(const Update& update, int64_t begin, int64_t end, std::span<const int64_t> ids);
  template <class Body>
  void share_out(const Body& body) const;
  template <class Measure>
  std::span<Squares> measure(size_t sums_for_each, const Measure& measure_span);

  std::span<const Update> updates_;
  std::vector<Span> spans_;

  std::vector<int64_t> starts_;  // The work before each span.
  std::vector<Squares> squares_of_spans_, squares_of_updates_;
  int64_t work_ = 0;
  bool uses_gpus_ = false;
};

}  // namespace reel::detail
