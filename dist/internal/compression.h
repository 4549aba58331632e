#pragma once

#include <reel/dist/dgc_momentum.h>
#include <reel/dist/internal/link.h>
#include <reel/dist/internal/partition.h>
#include <reel/dist/internal/replicas.h>
#include <reel/optim/internal/team.h>

namespace reel::detail {

/// The step of DGCMomentum. What it does not compress goes through the optimizer's own step, whose
/// velocity is also the paper's u.
class Compression final : public Team, private Peers {
 public:
  Compression(OptimizerCore& core, std::shared_ptr<Link> link, dist::DGCOptions options);

  Crew& crew() const override { return *link_; }
  void admit(const char* op, std::span<Entry> added, const OptimizerCore::Group& group) override;
  optim::StepResult step(const StepSettings& settings, GradientOf gradient_of) override;
  void list_state(State& state, const std::vector<std::string>& names) override;

 private:
  struct Compressed {
    size_t index;
    Variable gradient;  ///< The paper's h.
  };

  bool is_large(const Entry& entry, const OptimizerCore::Group& group) const;
  std::vector<size_t> to_compress(const std::string& call,
                                  std::span<const Variable> gradients) const;
  Variable prepared(const StepSettings& settings, const Entry& entry, const Variable& gradient);
  const Tensor& unsent_of(size_t index);
  Parcel take_largest(const Compressed& each, double sparsity);
  void update(std::span<const Compressed> compressed, double sparsity);

  void add_up(std::span<Squares> /*squares*/) override {}
  bool agree(bool can_go_on) override;
  void on_updated(std::span<const Update> /*updates*/) override {}

  std::shared_ptr<Link> link_;
  Replicas replicas_;
  dist::DGCOptions options_;
  // Of each entry.
  std::vector<Partition> partitions_;
  std::vector<int64_t> compressed_updates_;
  std::vector<Tensor> unsent_;  // The paper's v, once there is one.
  bool is_finite_ = true;
};

}  // namespace reel::detail
