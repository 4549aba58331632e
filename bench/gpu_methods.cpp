// Holds each method of a device against the general one of its list, at a size of real use.

#include <reel/kernels/attention.h>
#include <reel/kernels/borders.h>
#include <reel/kernels/convolution.h>
#include <reel/kernels/ctc.h>
#include <reel/kernels/distances.h>
#include <reel/kernels/embedding.h>
#include <reel/kernels/factorize.h>
#include <reel/kernels/folds.h>
#include <reel/kernels/gates.h>
#include <reel/kernels/grid_sample.h>
#include <reel/kernels/indexing.h>
#include <reel/kernels/maps.h>
#include <reel/kernels/norms.h>
#include <reel/kernels/places.h>
#include <reel/kernels/pools.h>
#include <reel/kernels/products.h>
#include <reel/kernels/programs.h>
#include <reel/kernels/resample.h>
#include <reel/kernels/rotations.h>
#include <reel/kernels/scans.h>
#include <reel/kernels/softmax.h>

#include <algorithm>
#include <cmath>

#include "gpu_workloads.h"

namespace bench {
namespace {

using namespace reel;
using detail::MethodLog;
using Variables = std::vector<Variable>;

// The larger of two relative errors, since the norm hides a few wrong elements, and the largest
// element hides many small ones. NaN counts as infinitely far.
double distance(const Variables& actual, const Variables& expected) {
  double most = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const Variable wanted = cast(to(expected[i], actual[i].device()), DType::f32);
    const Variable error = cast(actual[i], DType::f32) - wanted;
    if (norm(error).item() == 0) continue;
    for (const Variable& share : {norm(error) / norm(wanted), max(abs(error)) / max(abs(wanted))})
      most = std::isnan(share.item()) ? HUGE_VAL : std::max(most, share.item());
  }
  return most;
}

struct Trial {
  Variables outputs;
  double seconds;
};

Trial try_out(const Outputs& op) {
  const double seconds = std::ranges::min(time_rounds(op, 2, 0.02));
  return {op(), seconds};
}

template <class Method>
Trial try_general(const Case& given, const Outputs& op, detail::Methods<Method> methods) {
  if (methods.size() > 1) {
    const MethodLog log(methods.back());
    return try_out(op);
  }
  const DeviceScope scope(Device::cpu());
  return try_out(make_op(given));
}

template <class Method>
void compare_family(const Case& given, const Outputs& op) {
  const detail::Methods<Method> methods = detail::methods_on<Method>(current_device());
  // The last decomposition may be a vendor's too, and then the CPU is its oracle.
  const bool needs_cpu = std::is_same_v<Method, detail::FactorizeMethod> && methods.size() == 1;
  std::optional<Trial> general;
  for (const Method* method : methods) {
    if (method == methods.back() && !needs_cpu) break;
    Variables first;
    Trial own;
    {
      const MethodLog log(method);
      first = op();
      if (!log.has_chosen_preferred()) continue;
      own = try_out(op);
    }
    if (!general) general = try_general(given, op, methods);
    say(method->name, distance(first, general->outputs), distance(first, own.outputs) == 0,
        own.seconds, general->seconds);
  }
}

template <class... Method>
void compare_families(const Case& given, const Outputs& op) {
  (compare_family<Method>(given, op), ...);
}

}  // namespace

void compare_methods(const Case& given) {
  using namespace detail;
  compare_families<AttentionMethod, BagMethod, BorderMethod, ConvMethod, CtcMethod, DistanceMethod,
                   FactorizeMethod, FoldMethod, GateMethod, GridMethod, IndexingMethod, MapMethod,
                   NormMethod, PlacesMethod, PoolMethod, ProductMethod, ProgramMethod,
                   ResampleMethod, RotationMethod, ScanMethod, SearchMethod, SoftmaxMethod,
                   TrackMethod>(given, make_op(given));
}

}  // namespace bench
