// Losses that compare each element with its target. class_losses.cpp has the others.

#include <reel/ops/losses.h>

#include <reel/autograd/internal/mixing.h>
#include <reel/base/internal/option_checks.h>
#include <reel/kernels/formulas/elementwise.h>
#include <reel/kernels/formulas/losses.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/formula_table.h>
#include <reel/ops/internal/loss.h>
#include <reel/ops/internal/value_checks.h>
#include <reel/tensor/internal/layout.h>

namespace reel {
namespace detail {
namespace {

using formulas::BinaryCrossEntropy;

template <class Losses>
Variable of_pairs(const char* op, const Variable& prediction, const Variable& target,
                  Reduction reduction, const Losses& losses) {
  const RoleScope role = as_loss();
  require_dense(op, prediction);
  const Variable wanted = taken_to(prediction.device(), target);
  const DType dtype = require_floats(op, Precision::high, prediction, wanted);
  if (prediction.shape() != wanted.shape()) {
    fail("{}: the prediction is {} and the target {}; their shapes must be equal", op,
         prediction.shape(), wanted.shape());
  }
  const WithoutAutocast as_given;
  return cast(reduced(losses(prediction, wanted), reduction), dtype);
}

// The first step of a loss reads halves, and gives f32.
template <class Function>
Variable widely(const Variable& x, const auto& y) {
  return apply_as(widened(x.dtype()), kFormula<Function>, x, y);
}

Variable checked_factor(const char* op, const Variable& given, const Variable& prediction) {
  Variable factor = widen(taken_to(prediction.device(), given));
  require_floats(op, Precision::first, prediction, factor);
  broadcast_strides(factor.value(), prediction.shape(), op);
  return factor;
}

Variable with_weight(const char* op, const Variable& losses, const Variable& weight,
                     const Variable& prediction) {
  return weight.defined() ? weighted(losses, checked_factor(op, weight, prediction)) : losses;
}

// What is not finite may yet be masked, and else shows in the loss.
void require_finite_ones_are_chances(const char* op, const char* item, const Variable& x) {
  const Variable finite = finite_part(x.detach());
  require_each(op, item, x, (finite >= 0) & (finite <= 1), "in [0, 1]");
}

}  // namespace
}  // namespace detail

using namespace detail;
using formulas::Huber;
using formulas::Sub;

Variable binary_cross_entropy_with_logits(const Variable& logits, const Variable& target,
                                          const BinaryLossOptions& options) {
  constexpr const char* kOp = BinaryCrossEntropy::name;
  const auto function = [&](const Variable& x, const Variable& y) {
    const auto against = [&](const auto& wanted) { return widely<BinaryCrossEntropy>(x, wanted); };
    const auto by_class = [&](const Variable& share) {
      return weighted(against(0), 1 - share) +
             weighted(against(1), weighted(share, checked_factor(kOp, options.pos_weight, x)));
    };
    const Variable losses = options.pos_weight.defined() ? by_class(widen(y)) : against(y);
    return with_weight(kOp, losses, options.weight, x);
  };
  return of_pairs(kOp, logits, target, options.reduction, function);
}

Variable binary_cross_entropy(const Variable& probabilities, const Variable& target,
                              const BinaryCrossEntropyOptions& options) {
  using Function = formulas::BinaryCrossEntropyOfChances;
  const auto function = [&](const Variable& x, const Variable& y) {
    require_finite_ones_are_chances(Function::name, "probability", x);
    require_finite_ones_are_chances(Function::name, "target", y);
    return with_weight(Function::name, widely<Function>(x, y), options.weight, x);
  };
  return of_pairs(Function::name, probabilities, target, options.reduction, function);
}

Variable mse_loss(const Variable& prediction, const Variable& target, Reduction reduction) {
  return of_pairs("mse_loss", prediction, target, reduction,
                  [](const Variable& x, const Variable& y) {
                    return apply(kFormula<formulas::SquaredError>, widely<Sub>(x, y));
                  });
}

Variable l1_loss(const Variable& prediction, const Variable& target, Reduction reduction) {
  return of_pairs("l1_loss", prediction, target, reduction,
                  [](const Variable& x, const Variable& y) { return abs(widely<Sub>(x, y)); });
}

Variable huber_loss(const Variable& prediction, const Variable& target, Reduction reduction,
                    double delta) {
  require_positive(Huber::name, "delta", delta);
  return of_pairs(Huber::name, prediction, target, reduction,
                  [&](const Variable& x, const Variable& y) {
                    return apply(kFormula<Huber>, widely<Sub>(x, y), delta);
                  });
}

Variable kl_div(const Variable& log_probabilities, const Variable& target, Reduction reduction,
                bool log_target) {
  return of_pairs("kl_div", log_probabilities, target, reduction,
                  [&](const Variable& x, const Variable& y) {
                    return log_target ? widely<formulas::DivergenceOfLogs>(x, y)
                                      : widely<formulas::Divergence>(x, y);
                  });
}

}  // namespace reel
