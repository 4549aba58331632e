#include <reel/kernels/gates.h>

namespace reel::detail {

namespace cpu {
extern const GateMethod kGatesByRows;
}
namespace gpu {
extern const GateMethod kGatesByElements;
}

template <>
Methods<GateMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kGatesByElements>;
  }
  return kMethodList<cpu::kGatesByRows>;
}

void run_gates(const GateProblem& problem) {
  const Tensor& state = problem.written.back();
  if (state.numel() > 0) choose_method<GateMethod>(state.device(), problem).run(problem);
}

}  // namespace reel::detail
