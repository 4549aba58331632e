#pragma once

#include <reel/optim/updater.h>

// Rules that keep less state, by sharing some of it along a parameter's rows: its first axis. Where
// a row is one number, as in a bias, they are the plain rules.
namespace reel::optim {

/// Adagrad with one sum for each row, as recommenders' tables use: s += mean(g^2); p -= lr g /
/// (sqrt(s) + epsilon), where s starts at `initial_accumulator`. It follows FBGEMM's.
struct RowwiseAdagrad {
  double epsilon = 1e-8, initial_accumulator = 0;

  static constexpr const char* name = "RowwiseAdagrad";
  static constexpr std::array slot_names{"moment"};
};

/// AdamW with a byte for each moment of an element, and one more for each block of 32 in a row: a
/// little over a quarter of the state. Those moments are rounded by chance, so that small changes
/// are not lost. The parameters must be row-major.
struct Adam8bit {
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, weight_decay = 0;  ///< As AdamW's.
  ParameterFilter no_decay = {};  ///< The parameters that get no weight decay.

  static constexpr const char* name = "Adam8bit";
  static constexpr std::array slot_names{"codes1", "codes2", "exponents1", "exponents2"};
};

}  // namespace reel::optim

REEL_DECLARE_UPDATER(RowwiseAdagrad)
REEL_DECLARE_UPDATER(Adam8bit)
