#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include <reel/autograd/state.h>
#include <reel/optim/internal/line_search.h>

namespace reel::detail::lbfgs {

/// The last steps and what each did to the gradient, which stand for the inverse of the Hessian.
/// It never writes to a tensor, so a copy is cheap.
class CurvatureHistory {
 public:
  explicit CurvatureHistory(int64_t capacity) : capacity_(capacity) {}

  /// From now on its vectors cover these of the optimizer's parameters, and have the dtype and
  /// device of `like`. It forgets what it knew of another choice of them.
  void cover(const std::vector<size_t>& chosen, const Tensor& like);

  /// It leaves out a step along which the loss did not curve upwards.
  void add(const Point& from, const Point& to);
  void clear() { pairs_.clear(); }
  bool empty() const { return pairs_.empty(); }

  /// To the minimum of the quadratic that it knows, and if it is empty the steepest descent.
  Tensor direction(const Tensor& gradient) const;

  void list_state(State& state, const std::vector<Variable>& params);

 private:
  struct Pair {
    Tensor step, change;  // Of the position and of the gradient.
    double curvature;     // Their product, which is positive.
  };

  void push(Pair pair);

  int64_t capacity_;
  std::vector<size_t> covered_;
  std::deque<Pair> pairs_;  // The oldest is first.
};

/// Against a gradient that is not zero, and shortened to an L1 norm of at most 1.
Tensor steepest_descent(const Tensor& gradient);

}  // namespace reel::detail::lbfgs
