#include <reel/dist/muon_with_adamw.h>

namespace reel::dist {

ShardedOptimizer muon_with_adamw(const Communicator& communicator, std::vector<Variable> params,
                                 const optim::Options& options, const optim::MuonRules& rules,
                                 const ServerOptions& servers) {
  return detail::MuonGroups(std::move(params), rules)
      .optimizer([&](const auto& first, const auto& rule) {
        return ShardedOptimizer(communicator, first, rule, options, servers);
      });
}

}  // namespace reel::dist
