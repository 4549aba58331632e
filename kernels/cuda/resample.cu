// A thread takes one pack of a result, and gathers its taps.

#include <reel/backend/internal/visit.h>
#include <reel/kernels/resample.h>
#include <reel/tensor/cuda/views.h>

namespace reel::detail::gpu {
namespace {

template <class T>
void resample_packs(const ResampleProblem& p) {
  const Device device = p.x.device();
  const Tensor uploaded_starts = upload_table<int64_t>(p.taps.starts, device);
  const Tensor uploaded_taps = upload_table<Tap>(p.taps.list, device);
  const auto* starts = input<int64_t>(uploaded_starts);
  const auto* taps = input<Tap>(uploaded_taps);
  const void* x = p.x.raw_data();
  void* y = p.y.output_bytes();
  const DType from = p.x.dtype();
  const DType to = p.y.dtype();
  const int64_t sources = p.extents.length;
  const int64_t results = p.taps.results();
  const RowPacks packs(p.extents.inner);
  for_each(device, packs.count_for(p.extents.outer * results), [=] __device__(int64_t pack) {
    const RowPacks::Place at = packs[pack];
    const int64_t outer = at.row / results;
    const int64_t result = at.row - outer * results;
    Pack<T> total{{-T{0}, -T{0}, -T{0}, -T{0}}};  // Unlike 0, it leaves -0 as it is.
    for (int64_t i = starts[result]; i < starts[result + 1]; ++i) {
      const auto weight = static_cast<T>(taps[i].weight);
      const int64_t line = outer * sources + taps[i].source;
      total = total + each([&](T source) { return weight * source; },
                           load_floats<T>(from, x, line * packs.width() + at.column, at.count));
    }
    store_floats(to, y, at.row * packs.width() + at.column, at.count, total);
  });
}

void run_resample_packs(const ResampleProblem& p) {
  visit_real(widened(p.x.dtype()), [&]<class T>() { resample_packs<T>(p); });
}

}  // namespace

extern const ResampleMethod kResamplePacks{"packs", nullptr, run_resample_packs};

}  // namespace reel::detail::gpu
