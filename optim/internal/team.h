#pragma once

#include <vector>

#include <reel/optim/internal/optimizer_core.h>

namespace reel::detail {

/// Takes an optimizer's steps together with other processes. dist/ has the kinds.
class Team {
 public:
  using Entry = OptimizerCore::Entry;
  using GradientOf = FunctionRef<Variable(Entry&)>;

  explicit Team(OptimizerCore& core) : core_(core) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  virtual ~Team() = default;

  /// All of its processes.
  virtual Crew& crew() const = 0;
  /// Checks entries that are about to follow the core's others, and may confine each to a part.
  /// It is called under the crew's guard.
  virtual void admit(const char* op, std::span<Entry> added, const OptimizerCore::Group& group) = 0;
  /// Through `OptimizerCore::step_here`.
  virtual optim::StepResult step(const StepSettings& settings, GradientOf gradient_of) = 0;
  /// Given the names of the core's parameters.
  virtual void list_state(State& state, const std::vector<std::string>& names) = 0;

 protected:
  OptimizerCore& core() const { return core_; }
  Entry& entry(size_t index) const { return core_.entries()[index]; }
  size_t index_of(const Entry& each) const { return &each - core_.entries().data(); }
  const Variable& param(size_t index) const { return entry(index).state.param(); }
  const OptimizerCore::Group& group_of(size_t index) const {
    return core_.groups()[entry(index).group];
  }

  /// Detached, and undefined if it has none or is not trainable.
  Variable gradient_to_send(size_t index, GradientOf gradient_of) const {
    const Variable gradient =
        entry(index).annex->trainable ? gradient_of(entry(index)) : Variable();
    return gradient.defined() ? gradient.detach() : gradient;
  }

 private:
  OptimizerCore& core_;
};

/// A DataParallel, as a plain optimizer sees it through the annex of a parameter.
class Averager {
 public:
  virtual Crew& crew() const = 0;
  /// Through `OptimizerCore::step_here`, and on the means of the gradients. `are_stored` is false
  /// for gradients that the caller gave.
  virtual optim::StepResult step(OptimizerCore& core, const StepSettings& settings,
                                 Team::GradientOf gradient_of, bool are_stored) = 0;

 protected:
  virtual ~Averager() = default;
};

template <class Kind, class... Arguments>
std::shared_ptr<OptimizerCore> core_with(const Arguments&... arguments) {
  auto core = std::make_shared<OptimizerCore>();
  core->set_team(std::make_unique<Kind>(*core, arguments...));
  return core;
}

}  // namespace reel::detail
