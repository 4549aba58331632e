#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace optim_matrix_rules_calls {

using namespace reel;

[[gnu::used]] inline void rules(const std::vector<Variable>& params,
                                const optim::ParameterFilter& filter) {
  const optim::Muon muon{.momentum = 0.9,
                         .nesterov = false,
                         .weight_decay = 0,
                         .scale = optim::MuonScale::original,
                         .ns_steps = 6,
                         .ns_coefficients = {2, -1.5, 0.5},
                         .epsilon = 1e-6,
                         .full_precision = true,
                         .no_decay = filter};
  optim::Optimizer optimizer(params, muon);
  optimizer.add_group(params, optim::Muon{.scale = optim::MuonScale::match_adamw});
  optimizer.add_group(params, optim::Adafactor{.beta2_decay = -0.5,
                                               .epsilon1 = 1e-8,
                                               .epsilon2 = 1e-2,
                                               .clip_threshold = 2,
                                               .weight_decay = 0.1,
                                               .no_decay = filter});
  optimizer.add_group(params, optim::SOAP{.beta1 = 0.9,
                                          .beta2 = 0.99,
                                          .epsilon = 1e-6,
                                          .weight_decay = 0,
                                          .shampoo_beta = 0.9,
                                          .precondition_frequency = 20,
                                          .max_precondition_dim = 1024,
                                          .no_decay = filter});

  const optim::MuonRules both{.muon = muon, .adamw = {.beta2 = 0.95}, .to_adamw = filter};
  yields<optim::Optimizer>(optim::muon_with_adamw(params),
                           optim::muon_with_adamw(params, {.lr = 0.01}),
                           optim::muon_with_adamw(params, {.lr = 0.01}, both));
}

}  // namespace optim_matrix_rules_calls
