#pragma once

#include <reel/dist/communicator.h>
#include <reel/dist/slicing.h>
#include <reel/optim/optimizer.h>

namespace reel {
namespace detail {
class Servers;
}

namespace dist {

/// Which ranks serve, and what each of them gets. A trainer sends as many bytes as under
/// DataParallel, or with dedicated servers the size of its gradients.
struct ServerOptions {
  /// This many of the last ranks only serve. With none, every rank both trains and serves.
  int dedicated_servers = 0;
  SlicingOptions slicing = {};  ///< For the `Plan` that it makes.
};

/// An optimizer on parameter servers, which takes the place of DataParallel. A step sends each
/// block of the gradients to its server, which averages, clips, regularizes and updates it and
/// sends the new values back. Slots exist only there. Stored gradients stay each rank's own.
///
/// All ranks make it, and add its groups, together. Those that train then call `step`, `slot` and a
/// checkpoint's `save` and `load` together. A step that fails or is skipped does so on all.
///
/// Clips, LARS and Lamb see whole norms. A parameter is kept in one block if its rule is on whole
/// tensors, or if it has a clip or regularizer of your own that is not `elementwise`. After a lazy
/// update only the rows that changed come back. Weights are compared between ranks as under
/// DataParallel. Call `Module::to` before you make it.
///
/// In a Trace, "send", "sum_norms", "recv" and "fetch_rows" have the role `rpc`, and collectives
/// `dist`.
class ShardedOptimizer : public optim::Optimizer {
 public:
  /// Gives all ranks rank 0's values. Throws on all if their parameters or options differ.
  template <optim::Rule UpdateRule>
  ShardedOptimizer(const Communicator& communicator, std::vector<Variable> params,
                   const UpdateRule& rule, optim::Options options = {},
                   const ServerOptions& servers = {})
      : ShardedOptimizer(communicator, detail::make_updater(rule), std::move(params),
                         std::move(options), servers) {}

  /// Whether this rank only serves. If so it calls `serve`, and nothing else.
  bool is_server() const;
  /// Returns once the trainers have destroyed their optimizers. It throws if one of them ends
  /// otherwise.
  ///
  /// The servers follow the trainers' rates, attributes and writes to parameters. Groups, and
  /// parameters' own clips and regularizers, must be there before this call. Meanwhile the trainers
  /// use `trainers()` in place of the whole communicator, and no second optimizer can have servers.
  /// A server waits for the next request no longer than the timeout.
  void serve();
  /// The ranks that train, under the same numbers. It throws on the others.
  Communicator trainers() const;

  /// Of its parameters but the distributed tables.
  const Plan& plan() const;

 private:
  ShardedOptimizer(const Communicator& communicator, std::unique_ptr<detail::Updater> updater,
                   std::vector<Variable> params, optim::Options options,
                   const ServerOptions& servers);
  detail::Servers& servers() const;
};

}  // namespace dist
}  // namespace reel
