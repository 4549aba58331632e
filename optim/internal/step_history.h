#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace reel::detail {

/// What steps with a gradient of zero do to an element p and its velocity v.
struct Drift {
  /// This one, and then `later`.
  Drift then(const Drift& later) const {
    return {later.p_from_p * p_from_p + later.p_from_v * v_from_p,
            later.p_from_p * p_from_v + later.p_from_v * v_from_v,
            later.v_from_p * p_from_p + later.v_from_v * v_from_p,
            later.v_from_p * p_from_v + later.v_from_v * v_from_v};
  }

  double p_from_p = 1, p_from_v = 0, v_from_p = 0, v_from_v = 1;
};

/// The drift from any of a bounded number of past steps until now, in constant time.
///
/// Dividing one running product by another would lose every digit, since momentum's shrinks
/// geometrically. So it only multiplies, and in two levels, which keeps a new step cheap: each step
/// has the drift to the end of its block, and each block the drift from its end until now.
class StepHistory {
 public:
  /// A number of steps since it was last empty.
  using Time = uint16_t;

  /// With room for that many, or for as many as Time and a cheap `add` allow.
  explicit StepHistory(int64_t wanted_steps);

  Time now() const { return now_; }
  bool is_full() const { return now_ == to_end_of_block_.size(); }
  /// The time is before now.
  Drift since(Time time) const { return to_end_of_block_[time].then(after_block_[time / kBlock]); }

  /// It must not be full.
  void add(const Drift& step);
  void clear() { now_ = 0; }

  /// All that it holds, for a checkpoint.
  std::vector<Drift> contents() const;
  /// False, and no change, if they are not those of such a history that is neither empty nor full.
  bool set_contents(std::span<const Drift> contents);

 private:
  static constexpr int64_t kBlock = 128, kMostBlocks = 256;

  std::vector<Drift> after_block_, to_end_of_block_;
  Time now_ = 0;
};

}  // namespace reel::detail
