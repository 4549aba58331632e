#pragma once

#include <exception>
#include <optional>

#include <reel/dist/internal/cluster.h>
#include <reel/dist/internal/replicas.h>
#include <reel/dist/sharded_optimizer.h>
#include <reel/optim/internal/team.h>

namespace reel::detail {

/// A step on parameter servers. Every rank runs the optimizer's own step, on its share of each
/// parameter, which is often empty. So every stage moves there whatever it is, and all ranks come
/// to the same norms, counts and errors.
class Servers final : public Team, private Peers {
 public:
  Servers(OptimizerCore& core, const std::shared_ptr<Link>& link,
          const dist::ServerOptions& options);
  ~Servers() override;

  const Cluster& cluster() const { return *cluster_; }
  const dist::Plan& plan() const { return plan_; }
  void serve();

  Crew& crew() const override { return cluster_->link(); }
  void admit(const char* op, std::span<Entry> added, const OptimizerCore::Group& group) override;
  optim::StepResult step(const StepSettings& settings, GradientOf gradient_of) override;
  void list_state(State& state, const std::vector<std::string>& names) override;

 private:
  Spread spread_of(size_t index, size_t slot);
  void answer(const Request& request);

  void request_step(const std::string& call, const StepSettings& settings);
  StepSettings adopt_step(const Request& request);
  Variable checked_gradient(const char* op, size_t index, GradientOf gradient_of) const;
  optim::StepResult run_step(const std::string& call, StepSettings settings,
                             std::span<const Variable> gradients);
  void return_parameters();

  void add_up(std::span<Squares> squares) override;
  bool agree(bool can_go_on) override;
  void on_updated(std::span<const Update> updates) override;

  std::shared_ptr<Cluster> cluster_;
  std::optional<Replicas> replicas_;  // On the trainers.
  dist::Plan plan_;
  int exceptions_at_start_ = std::uncaught_exceptions();
  // Of each entry.
  std::vector<Partition> partitions_;
  std::vector<uint64_t> versions_on_servers_;

  // Of the step in progress: the entries that have a gradient, and the places of the rows that the
  // update of each has changed, unless that may be all.
  std::vector<size_t> stepped_;
  std::vector<Tensor> changed_rows_;
};

}  // namespace reel::detail
