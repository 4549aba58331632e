#pragma once

#include <reel/backend/internal/sigmoid.h>

// The element-wise half of a recurrent cell. Its tensors are cut into blocks of the state's width.
// `value` reads the inputs through `at(input, block)`, and writes each new state through
// `to(output, 0, x)`. `gradients` reads those of the new states as further inputs, and writes that
// of each block of each input.
namespace reel::detail::formulas {

/// From the gates' sums and c, to h and c.
struct Lstm {
  static constexpr const char* name = "lstm_cell";
  static constexpr int kInputs = 2, kOutputs = 2;

  REEL_HOST_DEVICE static void value(const auto& at, const auto& to) {
    const auto cell = sigmoid(at(0, 1)) * at(1, 0) + sigmoid(at(0, 0)) * tanh(at(0, 2));
    to(0, 0, sigmoid(at(0, 3)) * tanh(cell));
    to(1, 0, cell);
  }
  REEL_HOST_DEVICE static void gradients(const auto& at, const auto& to) {
    const auto input = sigmoid(at(0, 0));
    const auto forget = sigmoid(at(0, 1));
    const auto news = tanh(at(0, 2));
    const auto output = sigmoid(at(0, 3));
    const auto shown = tanh(forget * at(1, 0) + input * news);
    const auto of_cell = at(3, 0) + at(2, 0) * output * (1 - shown * shown);
    to(0, 0, of_cell * news * (1 - input) * input);
    to(0, 1, of_cell * at(1, 0) * (1 - forget) * forget);
    to(0, 2, of_cell * input * (1 - news * news));
    to(0, 3, at(2, 0) * shown * (1 - output) * output);
    to(1, 0, of_cell * forget);
  }
};

/// From the input's and the state's shares of the gates' sums and h, to h.
struct Gru {
  static constexpr const char* name = "gru_cell";
  static constexpr int kInputs = 3, kOutputs = 1;

  REEL_HOST_DEVICE static auto gate(const auto& at, int block) {
    return sigmoid(at(0, block) + at(1, block));
  }
  REEL_HOST_DEVICE static void value(const auto& at, const auto& to) {
    const auto news = tanh(at(0, 2) + gate(at, 0) * at(1, 2));
    to(0, 0, news + gate(at, 1) * (at(2, 0) - news));
  }
  REEL_HOST_DEVICE static void gradients(const auto& at, const auto& to) {
    const auto grad = at(3, 0);
    const auto reset = gate(at, 0);
    const auto update = gate(at, 1);
    const auto news = tanh(at(0, 2) + reset * at(1, 2));
    const auto of_news = grad * (1 - update) * (1 - news * news);
    for (const int input : {0, 1}) {
      to(input, 0, of_news * at(1, 2) * (1 - reset) * reset);
      to(input, 1, grad * (at(2, 0) - news) * (1 - update) * update);
    }
    to(0, 2, of_news);
    to(1, 2, of_news * reset);
    to(2, 0, grad * update);
  }
};

/// Calls `body<Formula, IsBackward>()`.
template <class Body>
void visit_gates(bool is_lstm, bool is_backward, const Body& body) {
  if (is_lstm) {
    return is_backward ? body.template operator()<Lstm, true>()
                       : body.template operator()<Lstm, false>();
  }
  is_backward ? body.template operator()<Gru, true>() : body.template operator()<Gru, false>();
}

template <class Formula, bool IsBackward>
REEL_HOST_DEVICE void run_gates(const auto& at, const auto& to) {
  if constexpr (IsBackward) {
    Formula::gradients(at, to);
  } else {
    Formula::value(at, to);
  }
}

}  // namespace reel::detail::formulas
