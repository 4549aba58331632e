#pragma once

#include <reel/dist.h>

#include "yields.h"

namespace dist_muon_calls {

using namespace reel;

[[gnu::used]] inline void on_servers(const std::vector<Variable>& params) {
  yields<dist::ShardedOptimizer>(
      dist::muon_with_adamw(dist::world(), params),
      dist::muon_with_adamw(dist::world(), params, {.lr = 0.01}, {.muon = {.momentum = 0.9}},
                            {.dedicated_servers = 1}));
}

}  // namespace dist_muon_calls
