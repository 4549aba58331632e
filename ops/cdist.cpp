// Distances between all pairs of points. Inside, the points are [batch, n, d] and [batch, m, d], in
// f32 or f64.

#include <algorithm>
#include <cmath>

#include <reel/autograd/internal/primitives.h>
#include <reel/kernels/distances.h>
#include <reel/ops/distances.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/fuse_floats.h>
#include <reel/ops/logic.h>
#include <reel/ops/matmul.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

constexpr const char* kCdist = "cdist";

// For each point a[i], the sum of weights[i][j] (a[i] - b[j]).
struct WeightedOffsets {
  static constexpr const char* name = kCdist;

  static Tensor forward(const Tensor& weights, const Tensor& a, const Tensor& b) {
    return weighted_offsets(weights, a, b);
  }
  static void save(SaveContext& tape) {
    for (int input = 0; input < 3; ++input) tape.save_input(input);
  }
  static void backward(BackwardContext& pass) {
    const Variable& grad = pass.grad();
    const Variable weights = pass.input(0);
    if (pass.needs_grad(0))
      pass.send(0, sum(grad * pass.input(1), -1, true) - matmul(grad, transposed(pass.input(2))));
    if (pass.needs_grad(1)) pass.send(1, grad * sum(weights, -1, true));
    if (pass.needs_grad(2)) pass.send(2, -matmul(transposed(weights), grad));
  }
};

struct EuclideanDistances {
  static constexpr const char* name = kCdist;

  static Tensor forward(const Tensor& a, const Tensor& b) { return euclidean_distances(a, b); }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_input(1);
    tape.save_output();
  }
  static void backward(BackwardContext& pass) {
    const auto per_length = [](Symbol grad, Symbol length) {
      return grad / where(length == 0, INFINITY, length);
    };
    const Variable weights =
        fuse_floats(name, Precision::same, per_length, pass.grad(), pass.output());
    const Variable a = pass.input(0);
    const Variable b = pass.input(1);
    if (pass.needs_grad(0)) pass.send(0, run_op(WeightedOffsets(), weights, a, b));
    if (pass.needs_grad(1)) pass.send(1, run_op(WeightedOffsets(), transposed(weights), b, a));
  }
};

// Of points [batch, d, n, 1] and [batch, d, 1, m]. It does not keep their differences.
struct DistancesOfOrder {
  static constexpr const char* name = kCdist;
  double p;

  Variable in_ops(const Variable& a, const Variable& b) const {
    return p == 0 ? sum((a != b).to(a.dtype()), 1) : vector_norm(a - b, p, 1);
  }
  Tensor forward(const Tensor& a, const Tensor& b) const { return in_ops(a, b).value(); }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_input(1);
  }
  void backward(BackwardContext& pass) const {
    backward_through(pass, [&](const std::vector<Variable>& x) { return in_ops(x[0], x[1]); });
  }
};

// A few of a's points at a time, whose differences stay in the cache.
Variable distances_of_order(double p, const Variable& a, const Variable& b) {
  constexpr int64_t kDifferencesAtOnce = 1 << 19;
  const int64_t at_once = kDifferencesAtOnce / std::max<int64_t>(1, b.shape().numel()) + 1;
  const Variable others = unsqueeze(clone(transposed(b)), 2);
  std::vector<Variable> parts = split(a, at_once, 1);
  for (Variable& part : parts)
    part = run_op(DistancesOfOrder{p}, unsqueeze(clone(transposed(part)), 3), others);
  return parts.size() == 1 ? parts[0] : concat(parts, 1);
}

}  // namespace
}  // namespace detail

Variable cdist(const Variable& a, const Variable& b, double p) {
  using namespace detail;
  const DType dtype = require_floats(kCdist, Precision::high, a, b);
  if (a.shape().rank() < 2 || b.shape().rank() < 2 || a.shape()[-1] != b.shape()[-1]) {
    fail("cdist: the points are {} and {}; they must be [..., n, d] and [..., m, d]", a.shape(),
         b.shape());
  }
  if (!(p >= 0)) fail("cdist: p is {}; it must not be negative", p);
  const Shape batch = broadcast(leading(a.shape(), 2), leading(b.shape(), 2), kCdist);
  const auto in_one_batch = [&](const Variable& x) {
    const int64_t count = x.shape()[-2];
    const int64_t width = x.shape()[-1];
    return reshape(expand(widen(x), extended(batch, {count, width})),
                   {batch.numel(), count, width});
  };
  const Variable distances = p == 2 ? run_op(EuclideanDistances(), in_one_batch(a), in_one_batch(b))
                                    : distances_of_order(p, in_one_batch(a), in_one_batch(b));
  return as_own_result(
      reshape(cast(distances, dtype), extended(batch, {a.shape()[-2], b.shape()[-2]})));
}

}  // namespace reel
