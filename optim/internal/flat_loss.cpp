#include <reel/optim/internal/flat_loss.h>

#include <cmath>

#include <reel/autograd/engine.h>
#include <reel/autograd/internal/annex.h>
#include <reel/base/internal/fail.h>
#include <reel/ops/elementwise.h>

namespace reel::detail::lbfgs {

bool is_free(const Variable& param) {
  return !param.stop_gradient() && param.attributes().lr_scale != 0 && param.numel() > 0;
}

FlatLoss::FlatLoss(const std::vector<Variable>& params, const std::function<Variable()>& loss,
                   Crew* crew)
    : loss_(loss), crew_(crew) {
  std::vector<size_t> indices;
  std::vector<Variable> free;
  for (size_t i = 0; i < params.size(); ++i) {
    if (!is_free(params[i])) continue;
    indices.push_back(i);
    free.push_back(params[i]);
  }
  const RoleScope role(OpRole::optimize);
  const Outcome first = run(free);
  const std::vector<uint8_t> reached = reached_on_any_rank(first.gradients);
  Outcome kept{first.loss, {}};
  for (size_t i = 0; i < free.size(); ++i) {
    if (reached[i] == 0) continue;
    chosen_.push_back(indices[i]);
    params_.push_back(free[i]);
    offsets_.push_back(offsets_.back() + free[i].numel());
    if (free[i].dtype() == DType::f64) dtype_ = DType::f64;
    kept.gradients.push_back(first.gradients[i]);
  }
  if (params_.empty()) {
    fail(
        "{}: the loss reaches none of this optimizer's parameters, such as {}; they are frozen or "
        "detached, or the loss comes from another model",
        kMinimize, describe(params.front()));
  }
  start_ = point_for(kept);
  require_finite_start();
}

Point FlatLoss::evaluate(const Tensor& position) {
  move_to(position);
  return point_for(run(params_));
}

void FlatLoss::move_to(const Tensor& position) {
  if (position_.defined() && position.shares_storage_with(position_)) return;
  position_ = {};
  for (size_t i = 0; i < params_.size(); ++i) params_[i].value().copy_from(part_of(position, i));
  position_ = position;
}

// A search compares values of one function, so later evaluations get the first one's random draws.
FlatLoss::Outcome FlatLoss::run(const std::vector<Variable>& params) {
  ++evaluations_;
  const DrawScope draws = draws_.empty() ? DrawScope::noting(draws_) : DrawScope::replaying(draws_);
  const RoleScope role(callers_role_);
  const EnableGrad recording;
  const Variable loss = loss_();
  if (!loss.defined()) fail("{}: the loss is an undefined Variable", kMinimize);
  if (loss.numel() != 1) {
    fail("{}: the loss has shape {}; it needs one element, so take its sum or mean", kMinimize,
         loss.shape());
  }
  if (loss.stop_gradient() || params.empty())
    return {loss.item(), std::vector<Variable>(params.size())};
  const std::vector<Variable> gradients = grad({loss}, params, {.allow_unused = true});
  return {loss.item(), gradients};
}

std::vector<uint8_t> FlatLoss::reached_on_any_rank(const std::vector<Variable>& gradients) const {
  std::vector<uint8_t> reached(gradients.size());
  for (size_t i = 0; i < reached.size(); ++i) reached[i] = gradients[i].defined() ? 1 : 0;
  if (crew_ == nullptr) return reached;
  const std::string call = fmt::format("{} of {} parameters", kMinimize, reached.size());
  for (const Parcel& theirs : crew_->all_gather(call, {as_tensor(reached)})) {
    for (size_t i = 0; i < reached.size(); ++i) reached[i] |= theirs.front().data<uint8_t>()[i];
  }
  return reached;
}

Point FlatLoss::point_for(const Outcome& outcome) {
  position_ = joined(params_);
  Point point{position_, joined(outcome.gradients), outcome.loss};
  if (crew_ != nullptr) average(point);
  return point;
}

// Each rank adds the same terms in the same order, so all of them take the same decisions.
void FlatLoss::average(Point& point) const {
  const std::string call = fmt::format("{}'s evaluation {}, of {} numbers in {}", kMinimize,
                                       evaluations_, offsets_.back(), dtype_);
  const std::vector<Parcel> all =
      crew_->all_gather(call, {as_tensor(std::vector{point.loss}), point.gradient});
  point.loss = 0;
  point.gradient = Tensor::zeros_like(point.gradient);
  for (const Parcel& theirs : all) {
    point.loss += theirs[0].item() / crew_->size();
    point.gradient += theirs[1].to(point.gradient.device()) / crew_->size();
  }
}

void FlatLoss::require_finite_start() const {
  const auto require_finite = [&](const Tensor& vector, const char* what) {
    if (std::isfinite(largest(vector))) return;
    for (size_t i = 0; i < params_.size(); ++i) {
      if (std::isfinite(largest(part_of(vector, i)))) continue;
      fail("{}: {} of {} holds NaN or an infinity; it must be finite at the start", kMinimize, what,
           describe(params_[i]));
    }
  };
  require_finite(start_.position, "the value");
  if (!std::isfinite(start_.loss))
    fail("{}: the loss is {}; it must be finite at the start", kMinimize, start_.loss);
  require_finite(start_.gradient, "the gradient");
}

Tensor FlatLoss::joined(const std::vector<Variable>& parts) const {
  Tensor vector = Tensor::empty({offsets_.back()}, dtype_, params_.front().device());
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor part = part_of(vector, i);
    parts[i].defined() ? part.copy_from(parts[i].to_dense()) : part.fill(0);
  }
  return vector;
}

Tensor FlatLoss::part_of(const Tensor& vector, size_t index) const {
  return vector.slice(0, offsets_[index], offsets_[index + 1]).reshape(params_[index].shape());
}

}  // namespace reel::detail::lbfgs
