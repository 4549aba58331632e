#pragma once

#include <cstdint>

#include <reel/autograd/variable.h>

namespace reel {

/// Sums one variable's gradient as its contributions arrive: a left fold, in one buffer. f16 and
/// bf16 are summed in f32 and rounded once. While recording, the sum is differentiable.
class EagerGradientAccumulator {
 public:
  /// A contribution is changed in place only if nobody else can see it, and never with
  /// `unchange_input`; the bits are the same either way. An undefined one counts as zero. All have
  /// one shape, float dtype and device: any other throws and leaves the sum as it was. The order
  /// is that of arrival, whatever `trace_id` is.
  void sum_grad(Variable contribution, uint64_t /*trace_id*/, bool unchange_input = false) {
    if (!contribution.defined()) return;
    if (sum_.defined()) return add(std::move(contribution), unchange_input);
    dtype_ = contribution.dtype();
    if (!is_floating(dtype_)) fail_not_float();
    sum_ = std::move(contribution);
    must_not_change_ = unchange_input;
  }

  /// The sum, or undefined if nothing has arrived. Leaves the accumulator empty.
  Variable finish() {
    if (sum_.defined() && sum_.dtype() != dtype_) round_sum();
    return std::move(sum_);
  }

  /// The sum so far, if it is in `dtype` and may be added to in place; else null.
  const Tensor* exclusive_sum(DType dtype) const;

 private:
  void add(Variable&& contribution, bool unchange_input);
  void round_sum();
  [[noreturn]] void fail_not_float() const;

  Variable sum_;
  DType dtype_ = DType::f32;
  bool must_not_change_ = false;
};

}  // namespace reel
