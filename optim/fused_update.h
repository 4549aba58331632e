#pragma once

#include <utility>

#include <reel/backend/lanes.h>
#include <reel/backend/prefetch.h>
#include <reel/backend/vector_loops.h>
#include <reel/optim/recorded_rule.h>
#include <reel/optim/tensor_updater.h>
#include <reel/optim/updater.h>
#include <reel/optim/vector_stages.h>

// The one loop that runs every rule. It is in a public header so that users' rules compile into it.
namespace reel::detail {

/// Calls `body(stretch, gradient)` for each stretch of a span. The gradient is null where it is
/// zero.
template <class T, class Body>
void for_each_stretch(const Span& span, const Body& body) {
  const Update& update = *span.update;
  const auto* next_gradient = static_cast<const T*>(span.gradient);
  std::span<const int64_t> ids = span.ids;
  for (SpanPart at{span.begin, 0, 0, -1}; at.offset < span.end;) {
    at.size = span.end - at.offset;
    const T* gradient = next_gradient;
    if (update.rows != Update::Rows::dense) {
      const int64_t next_row = ids.empty() ? span.end : ids[0] * update.width;
      if (update.rows == Update::Rows::listed) at.offset = next_row;
      if (at.offset < next_row) {
        at.size = next_row - at.offset;
        gradient = nullptr;
      } else {
        at.size = update.width;
        next_gradient += at.size;
        ids = ids.subspan(1);
      }
      if (update.rows == Update::Rows::listed)
        at.upcoming = std::ssize(ids) > kPrefetchDistance ? ids[kPrefetchDistance] * at.size : -1;
    }
    body(std::as_const(at), gradient);  // One call, so that it is compiled once.
    at.offset += at.size;
    at.place += at.size;
  }
}

/// `Vectors::run<T>(kernel)` calls `kernel<V>()` with some vector of T. If it has `launch(pass,
/// rule)`, that is the rule's own kernel for GPUs.
template <class Rule, class Vectors>
class FusedUpdater final : public Updater {
 public:
  explicit FusedUpdater(const Rule& rule) : Updater(facts_of(rule)), rule_(rule) {}

  std::vector<optim::Slot> slots_for(const Shape& shape) const override {
    std::vector<optim::Slot> slots(kSlots, {"", shape});
    for (int i = 0; i < kSlots; ++i) {
      if (uses_slot(rule_, i)) slots[i].name = Rule::slot_names[i];
      if constexpr (requires { &Rule::slot_start; }) slots[i].start = rule_.slot_start(i);
    }
    return slots;
  }

  std::array<double, 2> totals([[maybe_unused]] const optim::Step& step) const override {
    if constexpr (requires { &Rule::totals; }) return rule_.totals(step);
    return {};
  }

  void update(std::span<const Span> spans) const override {
    // Neighbours nearly always share their constants, which may cost more than a small span.
    for (size_t i = 0; i < spans.size();) {
      const optim::Step step = spans[i].update->step;
      const auto constants = constants_for(rule_, step);
      for (; i < spans.size() && spans[i].update->step == step; ++i) {
        sweep</*Measures=*/false>(spans[i], constants, nullptr);
      }
    }
  }

  std::array<double, 2> sum_norm_squares(const Span& span,
                                         const std::array<double, 2>& scales) const override {
    Measure measure{scales};
    if constexpr (kNeedsNorms) {
      sweep</*Measures=*/true>(span, constants_for(rule_, span.update->step), &measure);
    }
    return measure.sums;
  }

  void launch(const GpuPass& pass) const override {
    if constexpr (kHasKernel) {
      Vectors::launch(pass, rule_);
    } else {
      launch_recorded(pass, [&](const optim::Step& step, [[maybe_unused]] bool measures,
                                RuleNumber& p, RuleNumber& g, RuleNumber* slots) {
        const Constants constants = constants_for(rule_, step);
        if constexpr (kNeedsNorms) {
          if (measures) {
            const std::array<RuleNumber, 2> terms = rule_.norm_terms(p, g, slots, constants);
            p = terms[0];
            g = terms[1];
            return;
          }
        }
        rule_.update(p, std::as_const(g), slots, constants);
      });
    }
  }

 private:
  static constexpr bool kHasKernel =
      requires(GpuPass pass, Rule& any) { Vectors::launch(pass, any); };
  static constexpr int kSlots = Rule::slot_names.size();
  static_assert(Rule::slot_names.size() <= kMaxSlots, "a rule has at most four slots");

  struct Measure {
    std::array<double, 2> scales, sums = {};
  };

  // An optional member is found by its name where C++ can, and else as if it need not be const. So
  // one of the wrong form fails to compile, and is not passed over.
  static auto constants_for(const Rule& rule, const optim::Step& step) {
    if constexpr (requires { &Rule::constants; } || requires(Rule& any) { any.constants(step); }) {
      return rule.constants(step);
    } else {
      return step;
    }
  }
  using Constants = decltype(constants_for(std::declval<const Rule&>(), {}));

  template <class Last>
  static constexpr bool kHasNormTerms =
      requires(Rule& any, simd::Lanes<float> x, Last last) { any.norm_terms(x, x, &x, last); };
  static constexpr bool kNeedsNorms = kHasNormTerms<Constants> || kHasNormTerms<optim::Step>;

  static_assert(
      !requires(Rule& any, simd::Lanes<float> x, Constants constants) {
        any.update(x + x, x, &x, constants);
      }, "a rule's update must take the parameter as Number&");

  static bool uses_slot(const Rule& rule, int slot) {
    if constexpr (requires { &Rule::uses_slot; }) return rule.uses_slot(slot);
    return true;
  }

  static Facts facts_of(const Rule& rule) {
    if constexpr (requires { &Rule::check; }) rule.check();
    Facts facts{.name = Rule::name, .needs_norms = kNeedsNorms, .has_kernel = kHasKernel};
    facts.has_totals = requires { &Rule::totals; };
    if constexpr (requires { &Rule::evaluation_shift; })
      facts.evaluation_shift = rule.evaluation_shift();
    if constexpr (requires { &Rule::no_decay; }) facts.no_decay = rule.no_decay;
    if constexpr (requires { &Rule::rests_at_zero; }) facts.rests_at_zero = rule.rests_at_zero;
    if constexpr (requires { &Rule::is_always_lazy; }) facts.is_always_lazy = rule.is_always_lazy;
    facts.is_linear = kIsLinearRule<Rule>;
    return facts;
  }

  template <bool Measures>
  void sweep(const Span& span, const Constants& constants, Measure* measure) const {
    if (span.update->step.dtype == DType::f32)
      return sweep_as<Measures, float>(span, constants, measure);
    sweep_as<Measures, double>(span, constants, measure);
  }

  template <bool Measures, class T>
  void sweep_as(const Span& span, const Constants& constants, Measure* measure) const {
    Vectors::template run<T>([=, this, &span]<class V>() {
      // The loop's stores cannot change a copy, so its options stay in registers.
      const std::conditional_t<std::is_trivially_copyable_v<Rule>, Rule, const Rule&> rule = rule_;
      const VectorStages<V> stages(span.update->stages);
      std::array<V, 2> sums;
      for_each_stretch<T>(span, [&](const SpanPart& stretch, const T* gradient) {
        const auto array = [&](size_t which) {
          if (stretch.upcoming >= 0 && span.copy(which) == nullptr) {
            prefetch_row(static_cast<T*>(span.own_array(which)) + stretch.upcoming,
                         stretch.size * sizeof(T));
          }
          return span.array_at<T>(which, stretch);
        };
        T* parameter = array(0);
        std::array<T*, kSlots> state{};
        const auto for_each_slot = [&](const auto& body) {
          simd::unroll<kSlots>([&](auto i) {
            if (uses_slot(rule, i)) body(i);
          });
        };
        for_each_slot([&](auto i) { state[i] = array(1 + i); });
        simd::for_each_vector<V>(stretch.size, [&](auto at) {
          V p = at.load(parameter);
          const V g = stages.apply(gradient == nullptr ? V() : at.load(gradient), p);
          std::array<V, kSlots> slots;
          for_each_slot([&](auto i) { slots[i] = at.load(state[i]); });
          if constexpr (Measures) {
            const std::array<V, 2> terms = rule.norm_terms(p, g, slots.data(), constants);
            simd::unroll<2>([&](auto i) {
              const V term = at.pad(terms[i] * measure->scales[i], 0);
              sums[i] = sums[i] + term * term;
            });
          } else {
            rule.update(p, g, slots.data(), constants);
            at.store(parameter, p);
            for_each_slot([&](auto i) { at.store(state[i], slots[i]); });
          }
        });
      });
      if constexpr (Measures) measure->sums = {sums[0].sum_of_lanes(), sums[1].sum_of_lanes()};
    });
  }

  Rule rule_;
};

struct PortableVectors {
  template <class T, class Kernel>
  [[gnu::flatten]] static void run(Kernel kernel) {
    kernel.template operator()<simd::Lanes<T>>();
  }
};

template <optim::Rule Rule>
std::unique_ptr<Updater> make_updater(const Rule& rule) {
  if constexpr (requires { Rule::slot_names; }) {
    return std::make_unique<FusedUpdater<Rule, PortableVectors>>(rule);
  } else {
    return std::make_unique<TensorUpdaterOf<Rule>>(rule);
  }
}

}  // namespace reel::detail
