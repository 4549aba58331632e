#pragma once

#include <reel/autograd/variable.h>

// One step of a recurrent net, for floats x [N, in] and states [N, hidden]. N may be left out. An
// undefined state is zeros, and an undefined bias is none. Under `Autocast`, the products run in
// its dtype, as `linear` does.
namespace reel {

/// The hidden state `h`, which is also the output, and the cell state `c`. They have one shape.
struct LstmState {
  Variable h, c;
};

/// The weights are [4 hidden, in] and [4 hidden, hidden], with the input, forget, cell and output
/// gates in that order. The bias [4 hidden] is the sum of PyTorch's two.
LstmState lstm_cell(const Variable& x, const LstmState& state, const Variable& weight_ih,
                    const Variable& weight_hh, const Variable& bias = {});

/// Likewise with the reset, update and new gates, so the weights have 3 times `hidden` rows. It
/// returns the next `h`.
Variable gru_cell(const Variable& x, const Variable& h, const Variable& weight_ih,
                  const Variable& weight_hh, const Variable& bias_ih = {},
                  const Variable& bias_hh = {});

}  // namespace reel
