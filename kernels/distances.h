#pragma once

#include <reel/kernels/method.h>
#include <reel/tensor/tensor.h>

// Sums over the differences of all pairs of points, a [batch, n, d] and b [batch, m, d], in f32 or
// f64. A matrix product would give them as |a|^2 - 2 a b + |b|^2, and lose near points' digits.
namespace reel::detail {

/// [batch, n, m].
Tensor euclidean_distances(const Tensor& a, const Tensor& b);

/// [batch, n, d]: the sum of weights[i][j] (a[i] - b[j]) over j.
Tensor weighted_offsets(const Tensor& weights, const Tensor& a, const Tensor& b);

/// Both have the shape of a product of `left` [batch, rows, depth] and `right` [batch, depth,
/// columns]. The tensors are contiguous and not empty.
struct DistanceProblem {
  const Tensor &left, &right;
  /// Like `out`. If it is undefined, a result is the root of the sum of (left - right)^2, and else
  /// the sum of left (origin - right).
  const Tensor& origins;
  const Tensor& out;

  int64_t batch() const { return out.shape()[0]; }
  int64_t rows() const { return out.shape()[1]; }
  int64_t columns() const { return out.shape()[2]; }
  int64_t depth() const { return left.shape()[2]; }
};

struct DistanceMethod {
  const char* name;
  bool (*takes)(const DistanceProblem& problem);
  void (*run)(const DistanceProblem& problem);
};
template <>
Methods<DistanceMethod> methods_on(Device device);

}  // namespace reel::detail
