#include <reel/optim/internal/curvature_history.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include <reel/backend/internal/visit.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reduce.h>

namespace reel::detail::lbfgs {
namespace {

// `State::add` for a number that has no lasting place.
template <class Number>
Number list_number(State& state, const std::string& name, Number own, Number min,
                   Number max = std::numeric_limits<Number>::max()) {
  const auto place = std::make_shared<Number>(own);
  const Number listed = state.add(name, *place, min, max);
  state.on_load([place] {});
  return listed;
}

}  // namespace

void CurvatureHistory::cover(const std::vector<size_t>& chosen, const Tensor& like) {
  if (std::exchange(covered_, chosen) != chosen) clear();
  for (Pair& pair : pairs_) {
    for (Tensor* vector : {&pair.step, &pair.change})
      *vector = vector->to(like.device()).to(like.dtype());
  }
}

void CurvatureHistory::add(const Point& from, const Point& to) {
  const Tensor step = to.position - from.position;
  const Tensor change = to.gradient - from.gradient;
  const double curvature = dot(step, change);
  const double rounding = precision_of(step) * std::abs(dot(step, from.gradient));
  if (std::isnormal(curvature) && curvature > rounding) push({step, change, curvature});
}

void CurvatureHistory::push(Pair pair) {
  if (std::ssize(pairs_) == capacity_) pairs_.pop_front();
  pairs_.push_back(std::move(pair));
}

// The two-loop recursion. Its weights stay on the device, so it never waits for a GPU.
Tensor CurvatureHistory::direction(const Tensor& gradient) const {
  if (empty()) return steepest_descent(gradient);
  const Variable result = -gradient;
  std::vector<Variable> weights(pairs_.size());
  for (size_t i = pairs_.size(); i-- > 0;) {
    weights[i] = sum(pairs_[i].step * result) / pairs_[i].curvature;
    result -= pairs_[i].change * weights[i];
  }
  const Variable length = norm(pairs_.back().change);  // Its square may overflow.
  result *= pairs_.back().curvature / length / length;
  for (size_t i = 0; i < pairs_.size(); ++i)
    result += pairs_[i].step * (weights[i] - sum(pairs_[i].change * result) / pairs_[i].curvature);
  return result.value();
}

// The offsets say which parameters the vectors cover, and make a load refuse another order.
void CurvatureHistory::list_state(State& state, const std::vector<Variable>& params) {
  state.add_whole("", [&] {
    CurvatureHistory listed(capacity_);
    const std::vector<std::string> names = state.names_for(params);
    int64_t size = 0;
    for (size_t i = 0; i < params.size(); ++i) {
      const std::string name = "offset." + names[i];
      if (!state.holds(name, std::ranges::binary_search(covered_, i))) continue;
      list_number(state, name, size, size, size);
      listed.covered_.push_back(i);
      size += params[i].numel();
    }
    const auto fits = [&](const Tensor& vector) {
      return is_floating(vector.dtype()) && vector.shape() == Shape{size};
    };
    const auto count = list_number<int64_t>(state, "pairs", std::ssize(pairs_), 0);
    for (int64_t i = 0; i < count; ++i) {
      const Pair own = i < std::ssize(pairs_) ? pairs_[i] : Pair{};
      const std::string number = std::to_string(i);
      const Pair pair{state.add_any("step." + number, own.step, fits),
                      state.add_any("change." + number, own.change, fits),
                      list_number(state, "curvature." + number, own.curvature,
                                  std::numeric_limits<double>::min())};
      if (state.is_loading() && !pair.step.defined()) break;
      listed.push(pair);
    }
    state.on_load([this, listed] { *this = listed; });
  });
}

Tensor steepest_descent(const Tensor& gradient) {
  const Variable greatest = max(abs(gradient));
  const Variable scaled = gradient / greatest;  // So that its sum cannot overflow.
  return scaled * -minimum(greatest, 1 / sum(abs(scaled)));
}

}  // namespace reel::detail::lbfgs
