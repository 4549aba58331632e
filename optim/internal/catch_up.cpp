#include <reel/optim/internal/catch_up.h>

#include <algorithm>
#include <array>
#include <utility>

#include <reel/autograd/internal/annex.h>
#include <reel/backend/cpu/float_mode.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/backend/prefetch.h>
#include <reel/backend/scratch.h>
#include <reel/base/internal/fail.h>
#include <reel/optim/internal/stages.h>

namespace reel::detail {
namespace {

// Returns the stages that a row without a gradient goes through.
Stages linear_stages(const char* op, const Variable& param, const optim::Clip& clip,
                     const optim::Regularizer& regularizer) {
  const auto refuse = [&](const std::string& what) {
    fail(
        "{}: {} has {}, so the steps that a row misses have no closed form; "
        "SparseUpdate::catch_up takes L2Decay and clips that keep zero at zero, so use exact or "
        "lazy",
        op, describe(param), what);
  };
  const bool is_clipped = param.attributes().need_clip;
  Stages stages;
  fill_in(stages, clip, regularizer);
  if (stages.l1_decay != 0) refuse(fmt::format("L1Decay{{{}}}", stages.l1_decay));
  if (std::holds_alternative<optim::CustomRegularizer>(regularizer)) refuse("a CustomRegularizer");
  if (is_clipped && std::holds_alternative<optim::CustomClip>(clip)) refuse("a CustomClip");
  if (is_clipped && (stages.min > 0 || stages.max < 0))
    refuse(fmt::format("ClipByValue{{{}, {}}}", stages.min, stages.max));
  return stages;
}

// The rule itself says what it is, by a step on (p, v) = (1, 0) and (0, 1).
Drift drift_of(const Update& update) {
  std::array<double, 2> p{1, 0};
  std::array<double, 2> v{0, 1};
  const std::array<double, 2> gradient{};
  Update probe{.parameter = p.data(),
               .slots = {v.data()},
               .step = update.step,
               .stages = {.l2_decay = update.stages.l2_decay}};
  probe.step.dtype = DType::f64;
  const Span both{&probe, 0, 2, gradient.data(), 2, {}};
  update.updater->update({&both, 1});
  return {p[0], p[1], v[0], v[1]};
}

// `v` is null for a rule without a velocity.
template <class V, class T>
void drift_row(const Drift& drift, T* p, T* v, int64_t width) {
  // A factor near 1 would lose a small decay when it is rounded to T, so p is added apart.
  const bool is_near_one = drift.p_from_p > 0.5;
  const V p_from_p(drift.p_from_p - (is_near_one ? 1 : 0));
  const V p_from_v(drift.p_from_v);
  const V v_from_p(drift.v_from_p);
  const V v_from_v(drift.v_from_v);
  // Without decay an infinite p stays as it is, where a factor of 0 would make NaN of it.
  const bool decays = drift.p_from_p != 1 || drift.v_from_p != 0;
  simd::for_each_vector<V>(width, [&](auto at) {
    const V old_p = at.load(p);
    const V decaying = decays ? old_p : V();
    V change = p_from_p * decaying;
    if (v != nullptr) {
      const V old_v = at.load(v);
      change = change + p_from_v * old_v;
      at.store(v, v_from_p * decaying + v_from_v * old_v);
    }
    at.store(p, is_near_one ? old_p + change : change);
  });
}

}  // namespace

void require_rule_can_catch_up(const char* op, const Updater& updater, bool has_team) {
  if (has_team) {
    fail(
        "{}: SparseUpdate::catch_up is for a plain Optimizer, since rows that go to other "
        "processes would not catch up first; use exact or lazy",
        op);
  }
  if (updater.facts().is_linear) return;
  fail(
      "{}: SparseUpdate::catch_up needs a closed form for the steps that a row misses, which it "
      "has for SGD and Momentum, whose steps are linear, and not for this {}; use exact or lazy",
      op, updater.facts().name);
}

void require_closed_form(const char* op, const Variable& param, const optim::Options& options) {
  const auto clip = own_clip(param);
  const auto regularizer = own_regularizer(param);
  linear_stages(op, param, clip ? *clip : options.clip,
                regularizer ? *regularizer : options.regularizer);
}

bool can_defer(const char* op, const Job& job, const Updater& updater) {
  if (job.gradient.is_dense()) return false;
  const Stages stages = linear_stages(op, *job.param, *job.clip, *job.regularizer);
  const bool others_move = stages.is_regularized() || !updater.facts().rests_at_zero;
  const Tensor& table = memory_of(*job.param);
  // Whoever lent memory can read it at any time.
  return others_move && table.device().is_cpu() && is_real(table.dtype()) && table.numel() > 0 &&
         !table.is_borrowed();
}

// A full history costs a pass over the table, so a taller one gets a longer history.
CatchUp::CatchUp(Variable table)
    : table_(std::move(table)), history_(table_.shape()[0]), row_times_(table_.shape()[0]) {}

void CatchUp::prepare(const Update& update) {
  latest_ = update;
  lagging_table(table_).catch_up_rows(update.ids);
}

void CatchUp::count_step() {
  history_.add(drift_of(latest_));
  for (const int64_t id : latest_.ids) row_times_[id] = history_.now();
  lagging_table(table_).fall_behind(*this);
  if (history_.is_full()) finish();
}

void CatchUp::finish() {
  if (may_lag(table_)) lagging_table(table_).caught_up();
}

// `for_each_row` gets a function that takes a row from its time to now, and prefetches another.
template <class ForEachRow>
void CatchUp::advance(const ForEachRow& for_each_row) const {
  const FlushDenormals flush;
  visit_real(latest_.step.dtype, [&]<class T>() {
    simd::vectorize<T>([&]<class V>() {
      T* const table = static_cast<T*>(latest_.parameter);
      T* const velocity = static_cast<T*>(latest_.slots[0]);
      const int64_t width = latest_.width;
      for_each_row([&](int64_t row, Time time, int64_t upcoming_row) {
        prefetch_row(table + upcoming_row * width, width * sizeof(T));
        if (velocity != nullptr) prefetch_row(velocity + upcoming_row * width, width * sizeof(T));
        drift_row<V>(history_.since(time), table + row * width,
                     velocity == nullptr ? nullptr : velocity + row * width, width);
      });
    });
  });
}

void CatchUp::settle_rows(std::span<const int64_t> ids) {
  if (ids.empty()) return;
  struct Due {
    int64_t row;
    Time time;
  };
  // Listed first and each once, so that threads can share them.
  const ScratchArray<Due> list(std::ssize(ids));
  Due* const due = list.data();
  const Time now = history_.now();
  int64_t count = 0;
  for (const int64_t id : ids) {
    const Time time = std::exchange(row_times_[id], now);
    due[count] = {id, time};
    count += time == now ? 0 : 1;
  }
  parallel_for(count, grain_for(latest_.width), [&](int64_t begin, int64_t end) {
    advance([&](const auto& advance_row) {
      for (int64_t i = begin; i < end; ++i)
        advance_row(due[i].row, due[i].time, due[std::min(i + kPrefetchDistance, end - 1)].row);
    });
  });
}

void CatchUp::settle_all() {
  parallel_for(std::ssize(row_times_), grain_for(latest_.width), [&](int64_t begin, int64_t end) {
    advance([&](const auto& advance_row) {
      for (int64_t row = begin; row < end; ++row) {
        const Time time = std::exchange(row_times_[row], 0);
        if (time != history_.now())
          advance_row(row, time, std::min(row + kPrefetchDistance, end - 1));
      }
    });
  });
  history_.clear();
}

}  // namespace reel::detail
