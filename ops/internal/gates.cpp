#include <reel/ops/internal/gates.h>

#include <reel/ops/fuse.h>

namespace reel::detail {
namespace {

std::pair<Symbol, Symbol> lstm_formula(Symbol sums, Symbol c) {
  const Symbols gate = chunk(sums, 4, -1);
  const Symbol next = sigmoid(gate[1]) * c + sigmoid(gate[0]) * tanh(gate[2]);
  return {sigmoid(gate[3]) * tanh(next), next};
}

Symbol gru_formula(Symbol of_input, Symbol of_state, Symbol h) {
  const Symbols a = chunk(of_input, 3, -1);
  const Symbols b = chunk(of_state, 3, -1);
  const Symbol news = tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]);
  return news + sigmoid(a[1] + b[1]) * (h - news);
}

}  // namespace

LstmState lstm_gates(const Variable& sums, const Variable& c) {
  auto [h, next] = Fused(lstm_formula, "lstm_cell")(sums, c);
  return {std::move(h), std::move(next)};
}

Variable gru_gates(const Variable& of_input, const Variable& of_state, const Variable& h) {
  return Fused(gru_formula, "gru_cell")(of_input, of_state, h);
}

}  // namespace reel::detail
