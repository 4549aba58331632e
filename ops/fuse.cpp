#include <reel/ops/fuse.h>

#include <algorithm>

#include <reel/kernels/programs.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/fused_plan.h>
#include <reel/ops/internal/program_derivatives.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

// A planned pass, with its tensors.
class FusedPass {
 public:
  // `array(number)` is the Stretch that the schedule reads by that number.
  FusedPass(const PlannedPass& planned, const auto& array)
      : schedule_(planned.schedule),
        shape_(*planned.shape),
        arrays_(std::ssize(schedule_.reads) + std::ssize(planned.targets)) {
    bool has_leader = false;
    for (const Place number : schedule_.reads) {
      const Stretch read = array(number);
      add(read);
      if (has_leader || *read.shape != shape_) continue;
      has_leader = read.tensor->is_contiguous();
      if (has_leader || broadcast_axis(*read.tensor)) continue;
      has_leader = true;
      order_ = AxisOrder::of(*read.tensor);
    }
  }

  // As a single op's result does, it lies like the first operand that has all its elements.
  Tensor empty(const Shape& shape, DType dtype, Device device) const {
    return order_ && shape.rank() == shape_.rank() ? empty_in(*order_, shape, dtype, device)
                                                   : Tensor::empty(shape, dtype, device);
  }
  // What it writes for the next of its targets.
  void add(const Stretch& array) { arrays_.data()[count_++] = array; }

  void run(DType computed) const {
    run_program(schedule_, computed, shape_, order_.value_or(AxisOrder::row_major(shape_.rank())),
                {arrays_.data(), count_});
  }

 private:
  const Schedule& schedule_;
  const Shape& shape_;
  std::optional<AxisOrder> order_;  // Unless it is row-major.
  ScratchArray<Stretch> arrays_;
  size_t count_ = 0;
};

struct FusedOp {
  const char* name;
  Ref<const FusedPlan> plan;

  Stretch stretch_of(const Reading& reading, const Tensor& whole) const {
    return {&whole, &plan->program.shape_at(reading.place), reading.offset_in(whole)};
  }

  void forward(Inputs<> inputs, std::span<Variable> values) const {
    const RecordedProgram& program = plan->program;
    for (const PlannedPass& planned : plan->forward) {
      FusedPass sweep(planned, [&](size_t number) {
        const Reading& reading = program.readings[number];
        return stretch_of(reading, inputs[reading.input]->value());
      });
      for (const int i : planned.targets) {
        values[i] =
            sweep.empty(*planned.shape, program.facts[plan->results[i]].dtype, inputs[0]->device());
        sweep.add({&values[i].value(), planned.shape});
      }
      sweep.run(program.computed);
    }
  }

  void save(SaveContext& tape) const {
    for (const Reading& reading : plan->program.readings) {
      if (reading.is_whole()) tape.save_input(reading.input);
    }
  }

  void backward(BackwardContext& pass) const {
    if (is_recording()) {
      return backward_through_several(pass, [&](const std::vector<Variable>& inputs) {
        return in_ordinary_ops(plan->program, plan->results, inputs);
      });
    }
    const auto has_grad = [&](int result) { return pass.grad(result).defined(); };
    bool is_whole = std::ranges::all_of(plan->program.readings, [&](const Reading& reading) {
      return !plan->is_tracked(reading) || pass.needs_grad(reading.input);
    });
    for (int i = 0; i < std::ssize(plan->results); ++i)
      is_whole = is_whole && has_grad(i) == plan->is_tracked(i);
    if (is_whole) return run_backward(plan->whole_backward, pass);
    run_backward(plan->plan_backward(has_grad, [&](int input) { return pass.needs_grad(input); }),
                 pass);
  }

  void run_backward(const PlannedPasses& passes, BackwardContext& pass) const {
    const std::span<const Reading> readings = plan->program.readings;
    for (const PlannedPass& planned : passes) {
      FusedPass sweep(planned, [&](size_t number) -> Stretch {
        if (number < readings.size())
          return stretch_of(readings[number], pass.input_value(readings[number].input));
        return {&pass.grad(static_cast<int>(number - readings.size())).value(), planned.shape};
      });
      // The pieces of one cut share a gradient, which the first of them holds.
      ScratchVector<Tensor> gradients(readings.size());
      const std::span<const int> targets = planned.targets;
      for (size_t i = 0; i < targets.size(); ++i) {
        const Reading& reading = readings[targets[i]];
        const int first = targets[i] - reading.piece;
        Tensor& gradient = gradients[first];
        if (!gradient.defined()) {
          const Tensor& input = pass.input_value(reading.input);
          gradient = sweep.empty(input.shape(), input.dtype(), input.device());
          const size_t last = i + reading.pieces - 1;
          if (last >= targets.size() || targets[last] != first + reading.pieces - 1)
            memory_of(gradient).fill(0);
        }
        sweep.add(stretch_of(reading, gradient));
      }
      sweep.run(plan->program.computed);
      for (size_t i = 0; i < readings.size(); ++i) {
        if (gradients[i].defined()) pass.send(readings[i].input, std::move(gradients[i]));
      }
    }
  }
};

}  // namespace

ScratchVector<Variable> run_fused(const char* name, FunctionRef<void(Symbols& results)> formula) {
  Recording recording(name);
  Symbols symbols;
  symbols.reserve(4);
  formula(symbols);
  ScratchVector<Place> results = recording.finish(symbols);

  ScratchVector<const Variable*> inputs(recording.inputs().size());
  std::ranges::transform(recording.inputs(), inputs.begin(), [](const Variable& x) { return &x; });
  const Ref plan = FusedPlan::of(std::move(recording.program()), std::move(results));
  FusedOp op{name, plan};
  ScratchVector<Variable> values(symbols.size());
  const auto forward = [&] {
    op.forward(inputs, values);
    return std::span<const Variable>(values);
  };
  if (values.size() == 1) {
    values[0] = run_forward(op, Inputs<>(inputs), [&] { return forward()[0]; });
  } else {
    run_for_several(op, inputs, forward);
  }
  for (int i = 0; i < std::ssize(values); ++i) {
    if (!plan->is_tracked(i) && !values[i].stop_gradient()) values[i] = values[i].detach();
  }
  return values;
}

}  // namespace reel::detail
