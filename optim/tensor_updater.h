#pragma once

#include <reel/optim/updater.h>

// A rule on whole tensors works on copies. Its new values then go through the fused loop in the
// place of a gradient, which gives it the master copy, the rounding and the trial of any other.
namespace reel::detail {

class TensorUpdater : public Updater {
 public:
  std::vector<optim::Slot> slots_for(const Shape& shape) const final;
  void update(std::span<const Span> spans) const final;
  void launch(const GpuPass& pass) const final;

 protected:
  TensorUpdater(const char* name, optim::ParameterFilter no_decay);

 private:
  virtual std::vector<optim::Slot> unchecked_slots(const Shape& shape) const = 0;
};

template <class Rule>
class TensorUpdaterOf final : public TensorUpdater {
 public:
  explicit TensorUpdaterOf(const Rule& rule)
      : TensorUpdater(Rule::name, no_decay_of(rule)), rule_(rule) {
    if constexpr (requires { &Rule::check; }) rule.check();
  }

  void apply(Variable& p, const Variable& g, std::span<Variable> slots,
             const optim::Step& step) const override {
    static_assert(
        !requires { rule_.update(std::as_const(p), g, slots, step); },
        "a rule's update must take the parameter as Variable&");
    rule_.update(p, g, slots, step);
  }

 private:
  static optim::ParameterFilter no_decay_of([[maybe_unused]] const Rule& rule) {
    if constexpr (requires { &Rule::no_decay; }) return rule.no_decay;
    return {};
  }

  std::vector<optim::Slot> unchecked_slots(const Shape& shape) const override {
    return rule_.slots(shape);
  }

  Rule rule_;
};

}  // namespace reel::detail
