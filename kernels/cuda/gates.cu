// A cell's gates, a thread for each element of its state.

#include <reel/backend/cuda/number.h>
#include <reel/backend/internal/visit.h>
#include <reel/kernels/formulas/gates.h>
#include <reel/kernels/gates.h>
#include <reel/tensor/cuda/views.h>

namespace reel::detail::gpu {
namespace {

struct GateArray {
  void* first;
  DType dtype;
  int64_t row_length;
};
using GateArrays = std::array<GateArray, kMostGateTensors>;

GateArrays gate_arrays(std::span<const Tensor> tensors) {
  GateArrays arrays{};
  for (size_t i = 0; i < tensors.size(); ++i)
    arrays[i] = {const_cast<void*>(tensors[i].raw_data()), tensors[i].dtype(),
                 tensors[i].shape()[-1]};
  return arrays;
}

template <class Formula, bool IsBackward, class T>
struct GateElement {
  __device__ void operator()(int64_t item) const {
    const int64_t row = item / width;
    const auto offset = [&](const GateArray& x, int block) {
      return row * x.row_length + block * width + (item - row * width);
    };
    formulas::run_gates<Formula, IsBackward>(
        [&](int i, int block) {
          return Number<T>(load_floats<T>(in[i].dtype, in[i].first, offset(in[i], block), 1)[0]);
        },
        [&](int i, int block, Number<T> x) {
          store_floats(out[i].dtype, out[i].first, offset(out[i], block), 1, Pack<T>{{x.value}});
        });
  }

  GateArrays in, out;
  int64_t width;
};

void gates_by_elements(const GateProblem& p) {
  const Tensor& state = p.written.back();
  formulas::visit_gates(p.is_lstm, p.is_backward, [&]<class Formula, bool IsBackward>() {
    visit_real(widened(state.dtype()), [&]<class T>() {
      for_each(state.device(), state.numel(),
               GateElement<Formula, IsBackward, T>{gate_arrays(p.read), gate_arrays(p.written),
                                                   p.width()});
    });
  });
}

}  // namespace

extern const GateMethod kGatesByElements{"elements", nullptr, gates_by_elements};

}  // namespace reel::detail::gpu
