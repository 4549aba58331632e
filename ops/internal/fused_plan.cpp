#include <reel/ops/internal/fused_plan.h>

#include <algorithm>
#include <cstring>

#include <reel/ops/internal/program_derivatives.h>

namespace reel::detail {
namespace {

template <class T>
bool have_same_bytes(const ScratchVector<T>& a, const ScratchVector<T>& b) {
  static_assert(std::has_unique_object_representations_v<T>);
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0);
}

bool are_same(const RecordedProgram& a, const RecordedProgram& b) {
  return have_same_bytes(a.instructions, b.instructions) && a.shapes == b.shapes &&
         have_same_bytes(a.facts, b.facts) && have_same_bytes(a.readings, b.readings);
}

}  // namespace

Ref<const FusedPlan> FusedPlan::of(RecordedProgram&& program, ScratchVector<Place>&& results) {
  constexpr size_t kLongestKept = 64;  // So that all they hold is a few of the pools' blocks.
  thread_local std::array<Ref<const FusedPlan>, 16> latest;
  for (const Ref<const FusedPlan>& known : latest) {
    if (known && are_same(known->program, program) && known->results == results) return known;
  }
  auto plan = Ref<const FusedPlan>::adopt(new FusedPlan(std::move(program), std::move(results)));
  if (plan->program.instructions.size() + plan->results.size() <= kLongestKept) {
    std::shift_right(latest.begin(), latest.end(), 1);
    latest.front() = plan;
  }
  return plan;
}

FusedPlan::FusedPlan(RecordedProgram&& recorded, ScratchVector<Place>&& places)
    : program(std::move(recorded)),
      results(std::move(places)),
      forward(plan_forward()),
      whole_backward(plan_backward([&](int result) { return is_tracked(result); },
                                   [](int /*input*/) { return true; })) {}

void FusedPlan::for_each_shape(
    FunctionRef<bool(int result)> is_wanted,
    FunctionRef<void(const ScratchVector<int>&, const Shape&)> body) const {
  for (size_t shape = 0; shape < program.shapes.size(); ++shape) {
    ScratchVector<int> wanted;
    for (int i = 0; i < std::ssize(results); ++i) {
      if (program.facts[results[i]].shape == shape && is_wanted(i)) wanted.push_back(i);
    }
    if (!wanted.empty()) body(wanted, program.shapes[shape]);
  }
}

PlannedPasses FusedPlan::plan_forward() const {
  PlannedPasses passes;
  const auto add_pass = [&](const ScratchVector<int>& wanted, const Shape& shape) {
    ScratchVector<Place> places(wanted.size());
    std::ranges::transform(wanted, places.begin(), [&](int i) { return results[i]; });
    passes.push_back({{program.instructions, places}, &shape, wanted});
  };
  for_each_shape([](int /*result*/) { return true; }, add_pass);
  return passes;
}

PlannedPasses FusedPlan::plan_backward(FunctionRef<bool(int result)> has_grad,
                                       FunctionRef<bool(int input)> wants_grad) const {
  PlannedPasses passes;
  for_each_shape(has_grad, [&](const ScratchVector<int>& seeded, const Shape& shape) {
    GradientProgram derivative(program);
    for (const int i : seeded) derivative.seed(results[i], program.readings.size() + i);
    derivative.propagate();
    ScratchVector<Place> places;
    ScratchVector<int> targets;
    for (int i = 0; i < std::ssize(program.readings); ++i) {
      const std::optional<Place> place = derivative.gradient_at(program.readings[i].place);
      if (!place || !wants_grad(program.readings[i].input)) continue;
      places.push_back(*place);
      targets.push_back(i);
    }
    if (!places.empty())
      passes.push_back({{derivative.instructions(), places}, &shape, std::move(targets)});
  });
  return passes;
}

}  // namespace reel::detail
