#include <reel/ops/fuse.h>

#include <algorithm>

#include <reel/kernels/programs.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/program_derivatives.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

// One pass over memory.
class FusedPass {
 public:
  // `array(number)` is the Stretch that the instructions read by that number.
  FusedPass(std::span<const Instruction> instructions, std::span<const Place> results,
            const Shape& shape, const auto& array)
      : schedule_(instructions, results), shape_(shape) {
    reads_.reserve(schedule_.reads.size());
    for (const Place number : schedule_.reads) reads_.push_back(array(number));
    writes_.reserve(results.size());
    const auto leader = std::ranges::find_if(
        reads_, [&](const Stretch& x) { return *x.shape == shape && !broadcast_axis(*x.tensor); });
    if (leader != reads_.end() && !leader->tensor->is_contiguous())
      order_ = AxisOrder::of(*leader->tensor);
  }

  // As a single op's result does, it lies like the first operand that has all its elements.
  Tensor empty(const Shape& shape, DType dtype, Device device) const {
    return order_ && shape.rank() == shape_.rank() ? empty_in(*order_, shape, dtype, device)
                                                   : Tensor::empty(shape, dtype, device);
  }
  void add_write(const Stretch& write) { writes_.push_back(write); }

  void run(DType computed) const {
    run_program(schedule_, computed, shape_, order_.value_or(AxisOrder::row_major(shape_.rank())),
                reads_, writes_);
  }

 private:
  Schedule schedule_;
  const Shape& shape_;
  std::optional<AxisOrder> order_;  // Unless it is row-major.
  ScratchVector<Stretch> reads_, writes_;
};

struct FusedOp {
  const char* name;
  RecordedProgram program;
  ScratchVector<Place> results;

  // Results of one shape share a pass. `body(outputs)` gets those of them that are wanted.
  void for_each_shape(const auto& is_wanted, const auto& body) const {
    ScratchVector<int> outputs;
    outputs.reserve(results.size());
    for (size_t shape = 0; shape < program.shapes.size(); ++shape) {
      for (int i = 0; i < std::ssize(results); ++i) {
        if (program.facts[results[i]].shape == shape && is_wanted(i)) outputs.push_back(i);
      }
      if (!outputs.empty()) body(outputs, program.shapes[shape]);
      outputs.clear();
    }
  }

  Stretch stretch_of(const Reading& reading, const Tensor& whole) const {
    return {&whole, &program.shape_at(reading.place), reading.offset_in(whole)};
  }

  void forward(Inputs<> inputs, std::span<Variable> values) const {
    const auto array = [&](size_t number) {
      const Reading& reading = program.readings[number];
      return stretch_of(reading, inputs[reading.input]->value());
    };
    const auto compute = [&](std::span<const int> outputs, const Shape& shape) {
      ScratchVector<Place> places(outputs.size());
      std::ranges::transform(outputs, places.begin(), [&](int i) { return results[i]; });
      FusedPass sweep(program.instructions, places, shape, array);
      for (const int i : outputs) {
        values[i] = sweep.empty(shape, program.facts[results[i]].dtype, inputs[0]->device());
        sweep.add_write({&values[i].value(), &shape});
      }
      sweep.run(program.computed);
    };
    for_each_shape([](int /*output*/) { return true; }, compute);
  }

  void save(SaveContext& tape) const {
    for (const Reading& reading : program.readings) {
      if (reading.pieces == 1) tape.save_input(reading.input);
    }
  }

  void backward(BackwardContext& pass) const {
    if (is_recording()) {
      return backward_through_several(pass, [&](const std::vector<Variable>& inputs) {
        return in_ordinary_ops(program, results, inputs);
      });
    }
    for_each_shape([&](int i) { return pass.grad(i).defined(); },
                   [&](std::span<const int> outputs, const Shape& shape) {
                     backward_from(outputs, shape, pass);
                   });
  }

  // The readings that cover an input once, and the gradient that they make up.
  struct Cover {
    std::span<const Reading> readings;
    Tensor gradient = {};
  };

  void backward_from(std::span<const int> outputs, const Shape& shape,
                     BackwardContext& pass) const {
    const std::span<const Reading> readings = program.readings;
    GradientProgram derivative(program);
    for (const int i : outputs) derivative.seed(results[i], readings.size() + i);
    derivative.propagate();

    ScratchVector<Place> places;
    ScratchVector<Cover> covers;
    places.reserve(readings.size());
    covers.reserve(readings.size());
    for (size_t i = 0; i < readings.size(); i += readings[i].pieces) {
      if (!pass.needs_grad(readings[i].input)) continue;
      const Cover cover{readings.subspan(i, readings[i].pieces)};
      const size_t before = places.size();
      for (const Reading& reading : cover.readings) {
        if (const auto place = derivative.gradient_at(reading.place)) places.push_back(*place);
      }
      if (places.size() > before) covers.push_back(cover);
    }
    if (covers.empty()) return;

    FusedPass sweep(derivative.instructions(), places, shape, [&](size_t number) -> Stretch {
      if (number < readings.size())
        return stretch_of(readings[number], pass.input_value(readings[number].input));
      return {&pass.grad(static_cast<int>(number - readings.size())).value(), &shape};
    });
    for (Cover& cover : covers) {
      const Tensor& input = pass.input_value(cover.readings[0].input);
      cover.gradient = sweep.empty(input.shape(), input.dtype(), input.device());
      bool has_gaps = false;
      for (const Reading& reading : cover.readings) {
        const bool is_reached = derivative.gradient_at(reading.place).has_value();
        if (is_reached) sweep.add_write(stretch_of(reading, cover.gradient));
        has_gaps |= !is_reached;
      }
      if (has_gaps) memory_of(cover.gradient).fill(0);
    }
    sweep.run(program.computed);
    for (Cover& cover : covers) pass.send(cover.readings[0].input, std::move(cover.gradient));
  }
};

}  // namespace

ScratchVector<Variable> run_fused(const char* name, FunctionRef<void(Symbols& results)> formula) {
  Recording recording(name);
  Symbols symbols;
  symbols.reserve(4);
  formula(symbols);
  ScratchVector<Place> results(symbols.size());
  std::ranges::transform(symbols, results.begin(), [&](Symbol x) { return recording.place_of(x); });
  if (recording.inputs().empty()) fail("{}: the formula has no Variable or Tensor as input", name);
  if (results.size() > kMostInstructions)
    fail("{}: the formula has {} results; the most is {}", name, results.size(), kMostInstructions);

  ScratchVector<const Variable*> inputs(recording.inputs().size());
  std::ranges::transform(recording.inputs(), inputs.begin(), [](const Variable& x) { return &x; });
  ScratchVector<Variable> values(results.size());
  ScratchVector<Variable*> constants;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!recording.program().facts[results[i]].is_tracked) constants.push_back(&values[i]);
  }
  FusedOp op{name, std::move(recording.program()), std::move(results)};
  const auto forward = [&] {
    op.forward(inputs, values);
    return std::span<const Variable>(values);
  };
  if (values.size() == 1) {
    values[0] = run_forward(op, Inputs<>(inputs), [&] { return forward()[0]; });
  } else {
    run_for_several(op, inputs, forward);
  }
  for (Variable* value : constants) {
    if (!value->stop_gradient()) *value = value->detach();
  }
  return values;
}

}  // namespace reel::detail
