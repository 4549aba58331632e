#include <reel/kernels/ctc.h>

#include <reel/tensor/internal/order.h>

namespace reel::detail {

namespace cpu {
extern const CtcMethod kCtcByStates;
}
namespace gpu {
extern const CtcMethod kCtcByTeams;
}

template <>
Methods<CtcMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kCtcByTeams>;
  }
  return kMethodList<cpu::kCtcByStates>;
}

Tensor ctc_losses(const CtcTargets& targets, const Tensor& log_probs) {
  const Tensor losses = Tensor::empty({log_probs.shape()[1]}, DType::f64, log_probs.device());
  const CtcProblem problem{targets, log_probs};
  if (losses.numel() > 0)
    choose_method<CtcMethod>(losses.device(), problem).losses(problem, losses);
  return losses.to(log_probs.dtype());
}

Tensor ctc_slopes(const CtcTargets& targets, const Tensor& log_probs) {
  Tensor slopes = empty_as(log_probs, log_probs.dtype());
  if (slopes.numel() == 0) return slopes;
  memory_of(slopes).fill(0);
  const CtcProblem problem{targets, log_probs};
  choose_method<CtcMethod>(slopes.device(), problem).slopes(problem, slopes);
  return slopes;
}

}  // namespace reel::detail
