#include <reel/optim/soap.h>

#include <reel/base/internal/option_checks.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/fuse.h>
#include <reel/ops/indexing.h>
#include <reel/ops/linalg.h>
#include <reel/ops/matmul.h>
#include <reel/ops/reduce.h>
#include <reel/ops/sort.h>
#include <reel/ops/views.h>
#include <reel/optim/adam_rules.h>
#include <reel/optim/internal/built_in_rule.h>
#include <reel/optim/internal/symmetric_product.h>

namespace reel::optim {
namespace {

// In the order of their slots. Turning an axis of size 1 would change nothing.
std::vector<int> turned_axes(const SOAP& rule, const Shape& shape) {
  std::vector<int> axes;
  if (shape.rank() < 2 || shape.numel() == 0) return axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && shape[axis] <= rule.max_precondition_dim) axes.push_back(axis);
  }
  return axes;
}

// The Gram matrices and the bases of one parameter, which stay in its slots.
class Eigenbases {
 public:
  Eigenbases(std::vector<int> axes, std::span<Variable> slots)
      : axes_(std::move(axes)), slots_(slots) {}

  void observe(const Variable& g, double decay) {
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Tensor rows = flatten(transpose(g, 0, axes_[i]), 1).value().contiguous();
      gram(i) = lerp(gram(i), detail::symmetric_product(rows, rows, g.dtype()), 1 - decay);
    }
  }

  // The largest eigenvalue comes first.
  void find() {
    for (size_t i = 0; i < axes_.size(); ++i) basis(i) = flip(eigh(gram(i)).eigenvectors, 1);
  }

  // By one step of orthogonal iteration. `turned` follows where two vectors change places.
  void renew(Variable& turned) {
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Variable image = matmul(gram(i), basis(i));
      const Tensor order = sort(sum(basis(i) * image, 0), 0, /*descending=*/true).indices;
      turned = index_select(turned, axes_[i], order);
      basis(i) = qr(index_select(image, 1, order)).q;
    }
  }

  Variable into(const Variable& x) const { return turn(x, false); }
  Variable out_of(const Variable& x) const { return turn(x, true); }

 private:
  // Each axis in turn goes from first to last, so that it takes a single product.
  Variable turn(Variable x, bool is_back) const {
    const Shape shape = x.shape();
    size_t i = 0;
    if (axes_.empty()) return x;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      x = transpose(reshape(x, {shape[axis], -1}), 0, 1);
      if (i == axes_.size() || axes_[i] != axis) continue;
      x = is_back ? linear(x, basis(i)) : matmul(x, basis(i));
      ++i;
    }
    return reshape(x, shape);
  }

  Variable& gram(size_t i) const { return slots_[2 * i]; }
  Variable& basis(size_t i) const { return slots_[2 * i + 1]; }

  std::vector<int> axes_;
  std::span<Variable> slots_;
};

}  // namespace

void SOAP::check() const {
  detail::require_decay_rate(name, "beta1", beta1);
  detail::require_decay_rate(name, "beta2", beta2);
  detail::require_non_negative(name, "epsilon", epsilon);
  detail::require_non_negative(name, "weight_decay", weight_decay);
  detail::require_decay_rate(name, "shampoo_beta", shampoo_beta.value_or(0));
  detail::require_positive(name, "precondition_frequency", precondition_frequency);
  detail::require_positive(name, "max_precondition_dim", max_precondition_dim);
}

std::vector<Slot> SOAP::slots(const Shape& shape) const {
  std::vector<Slot> all{{"moment1", shape}, {"moment2", shape}};
  for (const int axis : turned_axes(*this, shape)) {
    for (const char* role : {"gram", "basis"})
      all.push_back({role + std::to_string(axis), {shape[axis], shape[axis]}});
  }
  return all;
}

void SOAP::update(Variable& p, const Variable& g, std::span<Variable> slots,
                  const Step& step) const {
  Eigenbases bases(turned_axes(*this, p.shape()), slots.subspan(2));
  bases.observe(g, shampoo_beta.value_or(beta2));
  if (step.count == 1) return bases.find();

  const int64_t count = step.count - 1;
  const Adam::Constants adam = Adam{beta1, beta2}.constants({step.lr, count, step.dtype});
  Variable& moment1 = slots[0];
  Variable& moment2 = slots[1];  // It alone is kept turned.
  moment1 = lerp(moment1, g, 1 - beta1);
  Variable direction;
  std::tie(moment2, direction) = fuse([&](auto before, auto gradient, auto mean) {
    const auto after = lerp(before, gradient * gradient, 1 - beta2);
    return std::pair(after,
                     mean / (sqrt(after) + detail::usable_root_epsilon(epsilon, step.dtype)));
  })(moment2, bases.into(g), bases.into(moment1));

  const double kept = step.decays ? 1 - step.lr * weight_decay : 1;
  p = fuse([&](auto weight, auto change) { return kept * (weight - adam.step_size * change); })(
      p, bases.out_of(direction));
  if (count % precondition_frequency == 0) bases.renew(moment2);
}

}  // namespace reel::optim
