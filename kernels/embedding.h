#pragma once

#include <reel/base/function_ref.h>
#include <reel/kernels/method.h>
#include <reel/tensor/selected_rows.h>

// Bags of a table's rows, and the padding of lookups. A plain lookup is `take_rows`. Tables and
// rows are read where they lie, in any float dtype, and sums are f32 or f64 until they are stored.
namespace reel::detail {

inline constexpr int64_t kNoPadding = -1;

/// Where the ids that are not `padding_id` stand among `ids`. Both are frozen ids on the CPU.
Tensor places_without(int64_t padding_id, const Tensor& ids);

/// The ids that are not padding, bag by bag. Whatever the table's device is, they are on the CPU.
struct Bags {
  /// `offset_of(bag)` is where it starts among all the ids.
  Bags(const Tensor& all, int64_t padding_id, int64_t count,
       FunctionRef<int64_t(int64_t)> offset_of);

  int64_t count() const { return std::ssize(starts) - 1; }

  Tensor places;  ///< Of `ids` among all, and undefined if there is no padding id.
  Tensor ids;
  Tensor owners;                  ///< The bag of each id.
  ScratchVector<int64_t> starts;  ///< Of each bag among `ids`, and then their number.
};

/// Rows are [ids, width], and what belongs to bags is [bags, width]. Except for a table, all
/// tensors are contiguous. Weights are [ids, 1], and have the rows' widened dtype.
struct BagProblem {
  const Bags& bags;
  const Tensor& in;   ///< The table, the rows, or for `share_out` the bags' gradient.
  const Tensor& out;  ///< For `weight_grads` it is the bags' gradient, and is only read.
  const Tensor* weights = nullptr;
};

struct BagMethod {
  const char* name;
  bool (*takes)(const BagProblem&);
  void (*sum)(const BagProblem&, bool takes_means);
  void (*share_out)(const BagProblem&);
  void (*weighted_sum)(const BagProblem&);
  void (*weight_grads)(const BagProblem&, const Tensor& of_weights);
  void (*mark_maxima)(const BagProblem&);
  SelectedRows (*without_id)(const SelectedRows& rows, int64_t id);
};
template <>
Methods<BagMethod> methods_on(Device device);

/// The sum or the mean of each bag's rows of the table, in its dtype.
Tensor bag_sums(const Tensor& table, const Bags& bags, bool takes_means);
/// Each bag's row of x, divided by the size of the bag unless that is empty.
Tensor shared_among_bags(const Tensor& x, const Bags& bags);

/// Of the rows times their weights, as `weighted` multiplies.
Tensor weighted_bag_sums(const Tensor& rows, const Tensor& weights, const Bags& bags, DType dtype);
/// In the weights' dtype.
Tensor bag_weight_grads(const Tensor& grad, const Tensor& rows, const Tensor& weights,
                        const Bags& bags);

/// A mask of the first maximum of each column of each bag's rows. NaN counts as the largest.
Tensor bag_maxima(const Tensor& rows, const Bags& bags);

/// It does not wait for a GPU.
SelectedRows rows_without(const SelectedRows& rows, int64_t id);

}  // namespace reel::detail
