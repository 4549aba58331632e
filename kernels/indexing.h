#pragma once

#include <bitset>

#include <reel/kernels/formulas/combine.h>
#include <reel/kernels/method.h>
#include <reel/tensor/tensor.h>

// Picking along one axis, writing there, and searching. Positions are i64 and checked, on the CPU
// or beside the values. They are a vector, the same for every line along the axis, or else have the
// shape of what is picked.
namespace reel::detail {

struct PickProblem {
  const Tensor& whole;
  int axis;
  const Tensor& positions;  ///< Contiguous, and on the device of the others.
  const Tensor& picked;     ///< Contiguous. For `combine`, one with no axes stands for all.
  bool are_distinct = false;
};

struct IndexingMethod {
  const char* name;
  bool (*takes)(const Tensor& whole);
  /// Fills `picked`. The whole may have any strides.
  void (*pick)(const PickProblem& problem);
  /// Fills the whole, which is contiguous.
  void (*add_at)(const PickProblem& problem);
  /// These two change the whole, which may have any strides.
  void (*combine)(const PickProblem& problem, Combine how);
  void (*take_out)(const PickProblem& problem);
  void (*search)(const Tensor& totals, const Tensor& fractions, const Tensor& places);
};
template <>
Methods<IndexingMethod> methods_on(Device device);

/// These two follow the order of their first argument.
Tensor pick_along(const Tensor& x, int axis, const Tensor& positions);
/// Zeros of this shape, to which each value is added at its position, in their order.
Tensor sums_at(const Tensor& values, int axis, const Tensor& positions, const Shape& shape);

/// Some elements of any tensor of one shape. Positions that are not a vector may be smaller than it
/// along the other axes, and then cover the start of those.
struct Spots {
  int axis;
  Tensor positions;
  /// If any, these axes are taken out and joined into one, row-major, which goes in at `axis`.
  std::bitset<kMaxRank> joined = {};
  bool are_distinct = false;  ///< Whether it is known that no position repeats.
};

Tensor pick_at(const Tensor& whole, const Spots& spots);
/// Writes each value into its element, in their order. They have the shape that `pick_at` gives and
/// the whole's dtype, except that halves may be added to f32. Adding to halves needs a vector of
/// positions, and rounds each sum once. Products and extremes take f32, f64 and i64.
void combine_at(const Tensor& whole, const Spots& spots, const Tensor& values, Combine how);
/// The transpose of assigning. It picks, leaves zeros behind, and goes from the last to the first.
Tensor take_out_at(const Tensor& whole, const Spots& spots);

/// Where each of `fractions` [rows, count] of a row's total falls among its running `totals`. Both
/// are f64.
Tensor places_among(const Tensor& totals, const Tensor& fractions);

}  // namespace reel::detail
