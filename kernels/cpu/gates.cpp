// A cell's gates in one pass over each row. Rows of halves go through buffers.

#include <reel/kernels/gates.h>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/vector_math.h>
#include <reel/backend/internal/visit.h>
#include <reel/kernels/formulas/gates.h>
#include <reel/tensor/internal/float_arrays.h>

namespace reel::detail::cpu {
namespace {

template <class T>
struct GateRow {
  std::array<const T*, kMostGateTensors> read;
  std::array<T*, kMostGateTensors> written;
};

template <class Formula, bool IsBackward, class T>
void run_gate_row(const GateRow<T>& row, int64_t width) {
  simd::vectorize<T>([=]<class V>() {
    simd::for_each_vector<V>(width, [&](auto at) {
      formulas::run_gates<Formula, IsBackward>(
          [&](int i, int block) { return at.load(row.read[i] + block * width); },
          [&](int i, int block, const V& x) { at.store(row.written[i] + block * width, x); });
    });
  });
}

// The arrays of some tensors, and the lengths of their rows.
template <class Floats>
struct GateArrays {
  explicit GateArrays(std::span<const Tensor> tensors) : count(tensors.size()) {
    for (size_t i = 0; i < count; ++i) {
      arrays[i] = Floats(tensors[i]);
      lengths[i] = tensors[i].shape()[-1];
      has_halves |= arrays[i].is_narrow();
    }
  }

  size_t count;
  std::array<Floats, kMostGateTensors> arrays;
  std::array<int64_t, kMostGateTensors> lengths;
  bool has_halves = false;
};

template <class Formula, bool IsBackward, class T>
void run_gate_rows(const GateProblem& p) {
  constexpr int64_t kCostOfGates = 16;
  const GateArrays<FloatsIn<T>> in(p.read);
  const GateArrays<FloatsOut<T>> out(p.written);
  const int64_t width = p.width();
  parallel_for(p.rows(), grain_for(kCostOfGates * width), [&](int64_t begin, int64_t end) {
    const int64_t room = in.has_halves || out.has_halves ? in.lengths[0] : 0;
    const ScratchArray<T> buffers(2 * int64_t{kMostGateTensors} * room + 1);
    T* const first = buffers.data();
    for (int64_t row = begin; row < end; ++row) {
      GateRow<T> places;
      for (size_t i = 0; i < in.count; ++i)
        places.read[i] = in.arrays[i].read(row * in.lengths[i], in.lengths[i], first + i * room);
      for (size_t i = 0; i < out.count; ++i)
        places.written[i] =
            out.arrays[i].start(row * out.lengths[i], first + (in.count + i) * room);
      run_gate_row<Formula, IsBackward>(places, width);
      for (size_t i = 0; i < out.count; ++i)
        out.arrays[i].finish(row * out.lengths[i], out.lengths[i], places.written[i]);
    }
  });
}

void gates_by_rows(const GateProblem& p) {
  formulas::visit_gates(p.is_lstm, p.is_backward, [&]<class Formula, bool IsBackward>() {
    visit_real(widened(p.read[0].dtype()),
               [&]<class T>() { run_gate_rows<Formula, IsBackward, T>(p); });
  });
}

}  // namespace

extern const GateMethod kGatesByRows{"rows", nullptr, gates_by_rows};

}  // namespace reel::detail::cpu
