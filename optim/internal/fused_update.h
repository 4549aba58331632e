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
void for_each_stretch(const Span& span, const Update& update, const Body& body) {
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

template <class V>
V clipped_and_regularized(const V& gradient, const V& p, const Stages& stages) {
  V g = gradient * stages.scales[0] * stages.scales[1];
  if (stages.clamps)
    g = where(g < stages.min, V(stages.min), where(stages.max < g, V(stages.max), g));
  if (stages.l1_decay != 0) {
    const V step = stages.l1_decay;
    g = g + where(0 < p, step, zero_where(0 <= p, -step));
  }
  if (stages.l2_decay != 0) g = g + stages.l2_decay * p;
  return g;
}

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
    simd::vectorize<T>([=, rule = rule_, whole = *span.update]<class V>() {
      const int slots_in_use = slot_count(rule);
      for_each_stretch<T>(span, whole, [&](int64_t offset, int64_t size, const T* gradient) {
        const auto stretch_of = [&](void* array) { return static_cast<T*>(array) + offset; };
        simd::for_each_vector<V>(size, [&](auto at) {
          V p = at.load(stretch_of(whole.parameter));
          const V g = clipped_and_regularized(gradient == nullptr ? V() : at.load(gradient), p,
                                              whole.stages);
          std::array<V, kSlots> slots;
          simd::unroll<kSlots>([&](auto i) {
            if (i < slots_in_use) slots[i] = at.load(stretch_of(whole.slots[i]));
          });
          rule.update(p, g, slots.data(), constants);
          at.store(stretch_of(whole.parameter), p);
          simd::unroll<kSlots>([&](auto i) {
            if (i < slots_in_use) at.store(stretch_of(whole.slots[i]), slots[i]);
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
