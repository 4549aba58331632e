#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <reel/autograd/state.h>
#include <reel/autograd/variable.h>

namespace reel::optim {

/// They have PyTorch's meanings and defaults. The limits are those of one `minimize`. The
/// tolerances are absolute, so set them to 0 for a loss below about 1e-5.
struct LBFGSOptions {
  double lr = 1;          ///< The step that each line search tries first.
  int64_t max_iter = 20;  ///< Iterations, each of which is a direction and a search along it.
  /// Evaluations of the loss, which a search may exceed by one. By default it is 5 / 4 of
  /// `max_iter`, but the first iteration may always finish its search.
  std::optional<int64_t> max_eval = {};
  double tolerance_grad = 1e-7;  ///< It stops once no element of the gradient is larger.
  /// It stops once an iteration changes the loss, or every element, by less.
  double tolerance_change = 1e-9;
  int64_t history_size = 100;  ///< The steps that it remembers, each at twice the parameters' size.
};

/// Limited-memory BFGS with a strong Wolfe line search, for a smooth loss over all of the data. It
/// has no clip or regularizer; add a penalty to the loss instead. A parameter's `lr_scale` is 1, or
/// 0 to hold it still. It does not run on parameter servers.
class LBFGS {
 public:
  /// The parameters are leaves, and one that is listed twice counts once. Those that are not frozen
  /// are f32 or f64. Throws if there are none, or for bad options.
  explicit LBFGS(std::vector<Variable> parameters, const LBFGSOptions& options = {});

  LBFGS(LBFGS&& other) noexcept;
  LBFGS& operator=(LBFGS&& other) noexcept;
  ~LBFGS();

  /// Takes up to `max_iter` iterations, and returns the loss at the parameters as it leaves them.
  /// `loss` computes one number from them, and does not call `backward`. Its random draws, such as
  /// dropout's, repeat throughout the call. Stored gradients are neither read nor written.
  ///
  /// It moves the trainable parameters that the first evaluation reaches, and goes on from the
  /// history of earlier calls if those moved the same ones. Under a DataParallel, it minimizes the
  /// mean of the ranks' losses.
  ///
  /// It steps back from a point where anything is NaN or infinite, and throws if it starts at one.
  /// If it or `loss` throws, the parameters and the history are as they were before the call.
  double minimize(const std::function<Variable()>& loss);

  /// Its history.
  void list_state(State& state) const;

 private:
  class Impl;
  Impl& impl(const char* op) const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace reel::optim
