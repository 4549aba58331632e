#pragma once

#include <cstdint>
#include <memory>

#include <reel/autograd/node.h>
#include <reel/backend/scratch.h>

// The two ways to sum one variable's gradient, for use outside a pass.
//
// Dense contributions are folded from the left. Sparse ones are collected and merged once, in the
// same order, and stay sparse unless there is a dense one to add them to. f16 and bf16 are summed
// in f32 and rounded once. While recording, the sum is differentiable. It is row-major if any
// contribution is, and otherwise keeps their layout.
//
// A contribution is overwritten only if nobody else can see it, and never with `unchange_input`;
// the bits are the same either way. One that is still waiting to be added must not be written to,
// which is an Error. An undefined one counts as zero. All have one shape, float dtype and device:
// any other throws and leaves the sum as it was.
namespace reel {

/// What both accumulators have.
class GradientAccumulator {
 public:
  /// Announces more contributions, for a caller that waits until the sum is complete.
  void expect(uint64_t count = 1) { expected_ += count; }
  /// The contributions that were announced and that have come, since the last `finish`.
  uint64_t expected() const { return expected_; }
  uint64_t arrived() const { return arrived_; }
  /// Whether as many have come as were announced. `finish` does not ask for that.
  bool is_complete() const { return arrived_ >= expected_; }

 protected:  // Internal.
  GradientAccumulator() = default;
  ~GradientAccumulator() = default;
  /// Checks and counts it; false if it is undefined.
  bool admit(const Variable& contribution);

 private:
  uint64_t expected_ = 0, arrived_ = 0;
  Shape shape_;
  Device device_;
  DType dtype_ = DType::boolean;  // Until a contribution has arrived.
};

/// Sums in order of arrival, whatever the trace ids are, in one buffer.
class EagerGradientAccumulator : public GradientAccumulator {
 public:
  EagerGradientAccumulator();
  EagerGradientAccumulator(EagerGradientAccumulator&& other) noexcept;
  EagerGradientAccumulator& operator=(EagerGradientAccumulator&& other) noexcept;
  ~EagerGradientAccumulator();

  /// Takes one contribution, and ignores the id. Move it in to let its memory be reused.
  void sum_grad(Variable contribution, uint64_t trace_id, bool unchange_input = false);
  /// The sum, or undefined if nothing has arrived. Leaves the accumulator as new.
  Variable finish();

 private:
  struct Sum;
  std::unique_ptr<Sum> sum_;
};

/// Sums by descending trace id, and equal ids in order of arrival, so the bits do not depend on
/// which comes first. It holds the contributions until `finish`, and then reads each of them once.
class SortedGradientAccumulator : public GradientAccumulator {
 public:
  /// Keeps one contribution. Move it in to let its memory be reused.
  void sum_grad(Variable contribution, uint64_t trace_id, bool unchange_input = false);
  /// The sum, or undefined if nothing has arrived. Leaves the accumulator as new.
  Variable finish();

 private:
  struct Part {
    Variable contribution;
    uint64_t trace_id, arrival;
    detail::Saved loan;
  };
  detail::ScratchVector<Part> parts_;
};

}  // namespace reel
