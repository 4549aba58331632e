#pragma once

#include <vector>

#include <reel/ops/internal/recording.h>

// The derivatives of a recorded program, from those of the single ops.
namespace reel::detail {

/// The program, followed by one that takes gradients from its results back to its readings.
class GradientProgram {
 public:
  explicit GradientProgram(const RecordedProgram& forward);

  /// Reads a gradient of that value from this array.
  void seed(Place value, size_t array);
  /// After the last seed.
  void propagate();

  std::span<const Instruction> instructions() const { return instructions_; }
  /// Empty if no gradient reaches that value.
  std::optional<Place> gradient_at(Place value) const {
    return gradients_[value] == 0 ? std::nullopt : std::optional(gradients_[value]);
  }

 private:
  Place add(const Instruction& instruction);
  void add_term(Place value, Place term);
  void propagate_from(Place value, Place grad);

  const RecordedProgram& forward_;
  Program instructions_;
  ScratchVector<Place> gradients_;  // 0 for none, since all follow the forward program.
};

/// Those results by way of ordinary ops, which can be differentiated any number of times.
std::vector<Variable> in_ordinary_ops(const RecordedProgram& program,
                                      std::span<const Place> results,
                                      std::span<const Variable> inputs);

}  // namespace reel::detail
