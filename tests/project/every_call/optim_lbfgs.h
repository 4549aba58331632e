#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace optim_lbfgs_calls {

using namespace reel;

[[gnu::used]] inline void lbfgs(const std::vector<Variable>& params, State& state) {
  const optim::LBFGSOptions options{.lr = 1,
                                    .max_iter = 20,
                                    .max_eval = 25,
                                    .tolerance_grad = 1e-7,
                                    .tolerance_change = 1e-9,
                                    .history_size = 100};
  optim::LBFGS optimizer(params);
  optimizer = optim::LBFGS(params, options);
  yields<double>(optimizer.minimize([&] { return sum(params[0]); }));
  optimizer.list_state(state);
}

}  // namespace optim_lbfgs_calls
