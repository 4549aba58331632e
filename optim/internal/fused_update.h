#pragma once

#include <reel/backend/cpu/flush_denormals.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// The one loop that runs every rule. The stages before the rule are loop-invariant flags, so a
/// step reads and writes each array once.
template <class Rule>
class FusedUpdater final : public Updater {
 public:
  explicit FusedUpdater(const Rule& rule) : rule_(rule) {}

  std::span<const char* const> slot_names() const override {
    return std::span<const char* const>(Rule::slot_names).first(slot_count(rule_));
  }

  void run(std::span<const Span> spans) const override {
    const FlushDenormals flush;
    // Neighbours nearly always share their constants, which may cost more than a small span.
    for (size_t i = 0; i < spans.size();) {
      const optim::Step step = spans[i].step;
      const auto constants = constants_for(step);
      for (; i < spans.size() && spans[i].step == step; ++i) {
        visit_real(step.dtype, [&]<class T>() { update<T>(spans[i], constants); });
      }
    }
  }

 private:
  static constexpr int kSlots = Rule::slot_names.size();
  static_assert(Rule::slot_names.size() <= kMaxSlots);

  static int slot_count(const Rule& rule) {
    if constexpr (requires { rule.slot_count(); }) return rule.slot_count();
    return kSlots;
  }

  auto constants_for(const optim::Step& step) const {
    if constexpr (requires { rule_.constants(step); }) {
      return rule_.constants(step);
    } else {
      return step;
    }
  }

  template <class T, class Constants>
  void update(const Span& span, const Constants& constants) const {
    simd::vectorize<T>([=, rule = rule_]<class V>() {
      T* parameter = static_cast<T*>(span.parameter);
      const int slots_in_use = slot_count(rule);
      simd::for_each_vector<V>(span.size, [&](auto at) {
        V p = at.load(parameter);
        V g = at.load(static_cast<const T*>(span.gradient));
        g = g * span.gradient_scales[0] * span.gradient_scales[1];
        if (span.l2_decay != 0) g = g + span.l2_decay * p;
        std::array<V, kSlots> slots;
        simd::unroll<kSlots>([&](auto i) {
          if (i < slots_in_use) slots[i] = at.load(static_cast<T*>(span.slots[i]));
        });
        rule.update(p, g, slots.data(), constants);
        at.store(parameter, p);
        simd::unroll<kSlots>([&](auto i) {
          if (i < slots_in_use) at.store(static_cast<T*>(span.slots[i]), slots[i]);
        });
      });
    });
  }

  Rule rule_;
};

template <class Rule>
std::unique_ptr<Updater> make_updater(const Rule& rule) {
  if constexpr (requires { rule.check(); }) rule.check();
  return std::make_unique<FusedUpdater<Rule>>(rule);
}

}  // namespace reel::detail
