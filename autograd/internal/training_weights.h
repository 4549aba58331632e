#pragma once

#include <atomic>

#include <reel/autograd/variable.h>

namespace reel::detail {

/// Whether a parameter holds the weights that a schedule-free rule trains at, which are not the
/// ones to evaluate or save.
class TrainingWeightsMark {
 public:
  TrainingWeightsMark() = default;
  TrainingWeightsMark(const TrainingWeightsMark&) = delete;
  TrainingWeightsMark& operator=(const TrainingWeightsMark&) = delete;
  ~TrainingWeightsMark() { set(false); }

  bool is_set() const { return is_set_; }
  void set(bool is_set);
  /// Of any parameter, so that most programs need not look at each.
  static bool is_any_set() { return count_.load(std::memory_order_relaxed) > 0; }

 private:
  static std::atomic<int> count_;
  bool is_set_ = false;
};

/// Throws if it has that mark.
void require_evaluation_weights(const char* op, const Variable& param);

}  // namespace reel::detail
