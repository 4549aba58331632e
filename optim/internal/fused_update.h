#pragma once

#include <reel/backend/cpu/flush_denormals.h>
#include <reel/backend/cpu/prefetch.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// Calls `body(offset, size, gradient)` for each stretch of a span that is contiguous in the
/// parameter and in the gradient. The gradient is null where it is zero.
template <class T, class Body>
void for_each_stretch(const Span& span, const Body& body) {
  const Update& update = *span.update;
  const auto* next_gradient = static_cast<const T*>(span.gradient);
  std::span<const int64_t> ids = span.ids;
  for (int64_t offset = span.begin; offset < span.end;) {
    int64_t size = span.end - offset;
    const T* gradient = next_gradient;
    if (update.rows != Update::Rows::dense) {
      const int64_t next_row = ids.empty() ? span.end : ids[0] * update.width;
      if (update.rows == Update::Rows::listed) offset = next_row;
      if (offset < next_row) {
        size = next_row - offset;
        gradient = nullptr;
      } else {
        size = update.width;
        next_gradient += size;
        ids = ids.subspan(1);
      }
      if (update.rows == Update::Rows::listed && std::ssize(ids) > kPrefetchDistance) {
        const int64_t ahead = ids[kPrefetchDistance] * size;
        prefetch_row(static_cast<T*>(update.parameter) + ahead, size * sizeof(T));
        for (void* slot : update.slots) {
          if (slot != nullptr) prefetch_row(static_cast<T*>(slot) + ahead, size * sizeof(T));
        }
      }
    }
    body(offset, size, gradient);  // One call, so that it is compiled once.
    offset += size;
  }
}

/// Stages, with their numbers in registers.
template <class V>
class VectorStages {
 public:
  explicit VectorStages(const Stages& stages)
      : first_scale_(stages.scales[0]),
        second_scale_(stages.scales[1]),
        min_(stages.min),
        max_(stages.max),
        l1_decay_(stages.l1_decay),
        l2_decay_(stages.l2_decay),
        clamps_(stages.clamps),
        has_l1_(stages.l1_decay != 0),
        has_l2_(stages.l2_decay != 0) {}

  V apply(const V& gradient, const V& p) const {
    V g = gradient * first_scale_ * second_scale_;
    if (clamps_) g = where(g < min_, min_, where(max_ < g, max_, g));
    if (has_l1_) g = g + where(0 < p, l1_decay_, zero_where(0 <= p, -l1_decay_));
    if (has_l2_) g = g + l2_decay_ * p;
    return g;
  }

 private:
  V first_scale_, second_scale_, min_, max_, l1_decay_, l2_decay_;
  bool clamps_, has_l1_, has_l2_;
};

/// The one loop that runs every rule. The stages before the rule are loop-invariant flags, so a
/// step reads and writes each array once.
template <class Rule>
class FusedUpdater final : public Updater {
 public:
  explicit FusedUpdater(const Rule& rule) : rule_(rule) {}

  const char* name() const override { return Rule::name; }
  bool rests_at_zero() const override {
    return requires { requires Rule::rests_at_zero; };
  }
  double slot_start() const override {
    if constexpr (requires { rule_.slot_start(); }) return rule_.slot_start();
    return 0;
  }
  std::span<const char* const> slot_names() const override {
    return std::span<const char* const>(Rule::slot_names).first(slot_count(rule_));
  }

  void run(std::span<const Span> spans) const override {
    const FlushDenormals flush;
    // Neighbours nearly always share their constants, which may cost more than a small span.
    for (size_t i = 0; i < spans.size();) {
      const optim::Step step = spans[i].update->step;
      const auto constants = constants_for(step);
      for (; i < spans.size() && spans[i].update->step == step; ++i) {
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
    simd::vectorize<T>([&span, constants, rule = rule_]<class V>() {
      const int slots_in_use = slot_count(rule);
      const VectorStages<V> stages(span.update->stages);
      for_each_stretch<T>(span, [&](int64_t offset, int64_t size, const T* gradient) {
        T* parameter = static_cast<T*>(span.update->parameter) + offset;
        std::array<T*, kSlots> state{};
        simd::unroll<kSlots>([&](auto i) {
          if (i < slots_in_use) state[i] = static_cast<T*>(span.update->slots[i]) + offset;
        });
        simd::for_each_vector<V>(size, [&](auto at) {
          V p = at.load(parameter);
          const V g = stages.apply(gradient == nullptr ? V() : at.load(gradient), p);
          std::array<V, kSlots> slots;
          simd::unroll<kSlots>([&](auto i) {
            if (i < slots_in_use) slots[i] = at.load(state[i]);
          });
          rule.update(p, g, slots.data(), constants);
          at.store(parameter, p);
          simd::unroll<kSlots>([&](auto i) {
            if (i < slots_in_use) at.store(state[i], slots[i]);
          });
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
