#pragma once

#include <reel/base/function_ref.h>
#include <reel/ops/internal/recording.h>

// The passes over memory that a recorded formula takes, as far as they are known without its
// tensors. Results of one shape share a pass.
namespace reel::detail {

struct PlannedPass {
  /// It reads the program's readings by their numbers, and after those the results' gradients.
  Schedule schedule;
  const Shape* shape;
  /// Forward, the results that it writes. Backward, the readings whose gradients it writes.
  ScratchVector<int> targets;
};
using PlannedPasses = ScratchVector<PlannedPass>;

class FusedPlan : public RefCounted, public Pooled {
 public:
  /// Planning takes longer than a pass over a few hundred numbers, so each thread keeps its latest
  /// plans. It finds one again only for a program that is equal in every number and shape.
  static Ref<const FusedPlan> of(RecordedProgram&& program, ScratchVector<Place>&& results);
  static void destroy(const FusedPlan* plan) { delete plan; }

  bool is_tracked(int result) const { return program.facts[results[result]].is_tracked; }
  bool is_tracked(const Reading& reading) const { return program.facts[reading.place].is_tracked; }

  /// From the results that have a gradient, to the inputs that want one.
  PlannedPasses plan_backward(FunctionRef<bool(int result)> has_grad,
                              FunctionRef<bool(int input)> wants_grad) const;

  const RecordedProgram program;
  const ScratchVector<Place> results;
  const PlannedPasses forward;
  /// From all tracked results, to all tracked inputs.
  const PlannedPasses whole_backward;

 private:
  FusedPlan(RecordedProgram&& recorded, ScratchVector<Place>&& places);

  PlannedPasses plan_forward() const;
  void for_each_shape(FunctionRef<bool(int result)> is_wanted,
                      FunctionRef<void(const ScratchVector<int>&, const Shape&)> body) const;
};

}  // namespace reel::detail
