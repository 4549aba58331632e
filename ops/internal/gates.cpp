#include <reel/ops/internal/gates.h>

#include <reel/kernels/formulas/gates.h>
#include <reel/kernels/gates.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>

namespace reel::detail {
namespace {

// The last input is a state, whose shape the outputs have.
template <class Formula>
struct Gates {
  static constexpr const char* name = Formula::name;
  static constexpr int kInputs = Formula::kInputs, kOutputs = Formula::kOutputs;
  static constexpr bool kIsLstm = std::is_same_v<Formula, formulas::Lstm>;
  DType dtype;

  auto forward(const std::same_as<Tensor> auto&... given) const {
    const std::array inputs{given.contiguous()...};
    std::array<Tensor, kOutputs> states;
    for (Tensor& state : states)
      state = Tensor::empty(inputs.back().shape(), dtype, inputs.back().device());
    run_gates({kIsLstm, false, inputs, states});
    if constexpr (kOutputs == 1) {
      return std::move(states[0]);
    } else {
      return states;
    }
  }

  static void save(SaveContext& tape) {
    for (int i = 0; i < kInputs; ++i) tape.save_input(i);
  }

  // Zeros for an output that nothing used.
  Variable grad_of(const BackwardContext& pass, int output) const {
    const Tensor& state = pass.input_value(kInputs - 1);
    return or_filled(pass.grad(output), state.shape(), 0, dtype, state.device());
  }

  void backward(BackwardContext& pass) const {
    if (is_recording()) return backward_in_ops(pass);
    std::array<Tensor, kInputs + kOutputs> read;
    std::array<Tensor, kInputs> gradients;
    for (int i = 0; i < kInputs; ++i) {
      read[i] = pass.input_value(i).contiguous();
      gradients[i] = Tensor::empty_like(read[i]);
    }
    for (int i = 0; i < kOutputs; ++i) read[kInputs + i] = grad_of(pass, i).value().contiguous();
    run_gates({kIsLstm, true, read, gradients});
    for (int i = 0; i < kInputs; ++i) pass.send(i, std::move(gradients[i]));
  }

  void backward_in_ops(BackwardContext& pass) const {
    const int64_t width = pass.input_value(kInputs - 1).shape()[-1];
    backward_through_several(pass, [&](const std::vector<Variable>& x) {
      std::vector<Variable> states(kOutputs);
      Formula::value(
          [&](int i, int64_t block) {
            return widen(slice(x[i], -1, block * width, (block + 1) * width));
          },
          [&](int i, int /*block*/, const Variable& state) { states[i] = cast(state, dtype); });
      return states;
    });
  }
};

template <class Formula>
auto run_cell(const std::same_as<Variable> auto&... inputs) {
  const DType dtype = result_dtype(Formula::name, Precision::same, std::array{&inputs...});
  return run_op(Gates<Formula>{dtype}, inputs...);
}

}  // namespace

LstmState lstm_gates(const Variable& sums, const Variable& c) {
  auto [h, next] = run_cell<formulas::Lstm>(sums, c);
  return {std::move(h), std::move(next)};
}

Variable gru_gates(const Variable& of_input, const Variable& of_state, const Variable& h) {
  return run_cell<formulas::Gru>(of_input, of_state, h);
}

}  // namespace reel::detail
