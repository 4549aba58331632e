#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include <reel/optim/rule.h>

namespace reel::optim {

/// What Muon multiplies the learning rate by, for a matrix [rows, columns].
enum class MuonScale {
  original,     ///< sqrt(max(1, rows / columns)). It suits rates near 0.02.
  match_adamw,  ///< 0.2 sqrt(max(rows, columns)), which suits AdamW's rates.
};

/// Jordan et al.'s rule, as in PyTorch: a step along the momentum, with its singular values all
/// brought near 1. It is for the matrices of hidden layers, and takes a filter as [shape[0], the
/// rest]. `muon_with_adamw` trains a whole model.
struct Muon {
  double momentum = 0.95;     ///< In [0, 1).
  bool nesterov = true;       ///< Looks one step further along the momentum.
  double weight_decay = 0.1;  ///< p -= lr weight_decay p, without the `scale`.
  /// If it is empty, `original`; but in `muon_with_adamw`, `match_adamw`.
  std::optional<MuonScale> scale = {};
  int ns_steps = 5;  ///< Of the Newton-Schulz iteration, from 1 to 99.
  /// Each of them takes a singular value s to a s + b s^3 + c s^5.
  std::array<double, 3> ns_coefficients = {3.4445, -4.775, 2.0315};
  double epsilon = 1e-7;          ///< The least norm that the momentum is first divided by.
  bool full_precision = false;    ///< Iterates in f32 or f64, in place of bf16.
  ParameterFilter no_decay = {};  ///< The parameters that get no weight decay.

  static constexpr const char* name = "Muon";
  void check() const;
  /// Throws for a vector or a single number.
  static std::vector<Slot> slots(const Shape& shape);
  void update(Variable& p, const Variable& g, std::span<Variable> slots, const Step& step) const;
};

}  // namespace reel::optim
