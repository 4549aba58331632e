#pragma once

#include <reel/dist/sharded_optimizer.h>
#include <reel/optim/muon_with_adamw.h>

namespace reel::dist {

/// As `optim::muon_with_adamw`, on parameter servers.
ShardedOptimizer muon_with_adamw(const Communicator& communicator, std::vector<Variable> params,
                                 const optim::Options& options = {},
                                 const optim::MuonRules& rules = {},
                                 const ServerOptions& servers = {});

}  // namespace reel::dist
