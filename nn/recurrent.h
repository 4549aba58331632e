#pragma once

#include <vector>

#include <reel/nn/module.h>
#include <reel/ops/recurrent.h>

// Recurrent nets with PyTorch's parameters, which start uniform within 1 / sqrt(hidden_size). An
// undefined state is zeros.
namespace reel::nn {

/// For LSTMCell and GRUCell.
struct CellOptions {
  bool bias = true;          ///< False leaves out bias_ih and bias_hh.
  DType dtype = DType::f32;  ///< Of the parameters.
};

/// The base of the modules below. It is not for deriving others.
class Recurrent : public Module {
 protected:  // Internal.
  struct Weights {
    Variable weight_ih, weight_hh, bias_ih, bias_hh;
  };

  Weights add_weights(const char* layer, int64_t gates, int64_t input_size, int64_t hidden_size,
                      const CellOptions& options, const std::string& suffix = "");
};

/// `lstm_cell`, with the parameters weight_ih, weight_hh, bias_ih and bias_hh.
class LSTMCell : public Recurrent {
 public:
  LSTMCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {});
  /// The next state, for x [N, input_size] or [input_size].
  LstmState operator()(const Variable& x, const LstmState& state = {}) const;

 private:
  Weights weights_;
};

/// `gru_cell`, with the parameters weight_ih, weight_hh, bias_ih and bias_hh.
class GRUCell : public Recurrent {
 public:
  GRUCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {});
  /// The next h, for x [N, input_size] or [input_size].
  Variable operator()(const Variable& x, const Variable& h = {}) const;

 private:
  Weights weights_;
};

/// For LSTM and GRU. `bias` and `dtype` are as in CellOptions.
struct RecurrentOptions {
  int64_t num_layers = 1;  ///< Each takes the output of the one before.
  bool bias = true;
  bool batch_first = false;    ///< Of the input and the output, and not of the states.
  double dropout = 0;          ///< Between the layers, in training.
  bool bidirectional = false;  ///< Gives each layer a second cell, which runs from the last step.
  DType dtype = DType::f32;
};

/// Runs cells over a whole sequence [T, N, input_size] or [T, input_size]. The output is
/// [T, N, directions hidden_size], and a state [layers directions, N, hidden_size].
class RecurrentStack : public Recurrent {
 public:
  /// It can be unpacked: `auto [output, state] = lstm(x)`.
  template <class State>
  struct Result {
    Variable output;  ///< The last layer's h at each step.
    State state;      ///< After the last step.
  };

 protected:  // Internal.
  enum class Kind { lstm, gru };

  RecurrentStack(Kind kind, int64_t input_size, int64_t hidden_size,
                 const RecurrentOptions& options);
  /// A GRU has no c.
  Result<LstmState> run(const Variable& input, const LstmState& start) const;

 private:
  Result<LstmState> run_cells(const Variable& input, const LstmState& start) const;
  void check(const Variable& x, const LstmState& state) const;
  Result<LstmState> run_cell(const Weights& weights, const Variable& x, LstmState state,
                             bool is_reversed) const;

  Kind kind_;
  const char* name_;
  RecurrentOptions options_;
  std::vector<Weights> cells_;
};

/// LSTM cells in a RecurrentStack, with parameters named as in PyTorch: "weight_ih_l0_reverse".
class LSTM : public RecurrentStack {
 public:
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentStack(Kind::lstm, input_size, hidden_size, options) {}
  /// Shapes are as RecurrentStack gives them. The sequence has at least one step.
  Result<LstmState> operator()(const Variable& x, const LstmState& state = {}) const {
    return run(x, state);
  }
};

/// GRU cells in a RecurrentStack, with parameters named as in PyTorch: "weight_ih_l0_reverse".
class GRU : public RecurrentStack {
 public:
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentStack(Kind::gru, input_size, hidden_size, options) {}
  /// Shapes are as RecurrentStack gives them. The sequence has at least one step.
  Result<Variable> operator()(const Variable& x, const Variable& h = {}) const;
};

}  // namespace reel::nn
