#pragma once

#include <functional>
#include <vector>

#include <reel/autograd/internal/spread.h>
#include <reel/autograd/tracer.h>
#include <reel/optim/internal/line_search.h>
#include <reel/tensor/internal/draw_log.h>

namespace reel::detail::lbfgs {

inline constexpr const char* kMinimize = "LBFGS::minimize";

/// Whether an optimizer may change it now.
bool is_free(const Variable& param);

/// A program's loss, as a function of one vector. That holds the free parameters which the loss
/// reaches at the start, each row-major, in the widest of their dtypes and on the first's device.
class FlatLoss {
 public:
  /// Evaluates it where the parameters are, and throws unless it reaches one and all is finite.
  /// With a crew, it is the mean of their losses, and all of them make each evaluation together.
  FlatLoss(const std::vector<Variable>& params, const std::function<Variable()>& loss, Crew* crew);

  /// The indices of the parameters in the vector, ascending.
  const std::vector<size_t>& chosen() const { return chosen_; }
  const Point& start() const { return start_; }
  int64_t evaluations() const { return evaluations_; }

  /// It moves the parameters there. The result has the position as they rounded it.
  Point evaluate(const Tensor& position);
  /// Writes nothing if they are there already.
  void move_to(const Tensor& position);

 private:
  struct Outcome {
    double loss;
    std::vector<Variable> gradients;  // Undefined where the loss does not reach.
  };

  Outcome run(const std::vector<Variable>& params);
  std::vector<uint8_t> reached_on_any_rank(const std::vector<Variable>& gradients) const;
  Point point_for(const Outcome& outcome);
  void average(Point& point) const;
  void require_finite_start() const;

  Tensor joined(const std::vector<Variable>& parts) const;
  Tensor part_of(const Tensor& vector, size_t index) const;

  const std::function<Variable()>& loss_;
  Crew* crew_;
  OpRole callers_role_ = tracer.role;
  DrawLog draws_;
  int64_t evaluations_ = 0;

  std::vector<size_t> chosen_;
  std::vector<Variable> params_;
  std::vector<int64_t> offsets_{0};  // The last is the vector's size.
  DType dtype_ = DType::f32;
  Point start_{};
  Tensor position_;
};

}  // namespace reel::detail::lbfgs
