#include <reel/autograd/eager_accumulator.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>

namespace reel {

void EagerGradientAccumulator::fail_not_float() const {
  detail::fail("sum_grad: got {}; gradients are floats", dtype_);
}

void EagerGradientAccumulator::add(Variable&& contribution, bool unchange_input) {
  const DType dtype = contribution.dtype();
  if (dtype != dtype_ || contribution.shape() != sum_.shape() ||
      contribution.device() != sum_.device()) {
    detail::fail("sum_grad: got {} {} on {} after {} {} on {}; all contributions must be alike",
                 dtype, contribution.shape(), contribution.device(), dtype_, sum_.shape(),
                 sum_.device());
  }
  if (!detail::is_real(dtype)) {
    contribution = detail::copy(contribution, DType::f32);
    if (sum_.dtype() == dtype) sum_ = detail::copy(sum_, DType::f32);
  } else if (must_not_change_) {
    sum_ = detail::copy(sum_, dtype);
  } else if (!sum_.is_exclusive() && !unchange_input && contribution.is_exclusive()) {
    std::swap(sum_, contribution);  // Addition commutes, and this one's memory can be reused.
  }
  must_not_change_ = false;
  detail::accumulate(sum_, contribution);
}

void EagerGradientAccumulator::round_sum() { sum_ = detail::copy(sum_, dtype_); }

const Tensor* EagerGradientAccumulator::exclusive_sum(DType dtype) const {
  const bool usable = sum_.defined() && detail::is_real(dtype) && !must_not_change_ &&
                      sum_.dtype() == dtype && sum_.is_exclusive();
  return usable ? &sum_.value() : nullptr;
}

}  // namespace reel
