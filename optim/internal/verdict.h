#pragma once

#include <cstdint>
#include <string>

namespace reel::detail {

/// What was found when a step was measured and tried out.
struct Findings {
  static constexpr int kNone = INT32_MAX;

  double grad_norm = 0;
  /// Of the first update whose gradient is not finite: twice its index, and one more for NaN.
  int bad_gradient = kNone;
  /// The first whose rule's norms are not.
  int bad_norms = kNone;
  /// The first that would make a weight or a slot NaN or infinite.
  int bad_update = kNone;
  int has_large_values =
      0;               ///< Whether one would leave a value from which later ones may overflow.
  int is_dropped = 0;  ///< Whether a GPU left it out, for these or for an earlier fault.
};

/// What there may be to say about one update.
struct Complaints {
  std::string infinite_gradient, nan_gradient, bad_norms, bad_update;
};

/// Findings on their way to the host.
class Verdict {
 public:
  virtual ~Verdict() = default;

  virtual bool is_in() const = 0;
  virtual Findings wait() const = 0;
};

}  // namespace reel::detail
