#include <reel/ops/internal/program_derivatives.h>

#include <reel/ops/conversions.h>
#include <reel/ops/internal/formula_table.h>
#include <reel/ops/views.h>

namespace reel::detail {
namespace {

const Formula& formula_with(Operation value) {
#define REEL_POINT_AT_FORMULA(Function) &kFormula<formulas::Function>,
  static constexpr std::array kAll{REEL_PROGRAM_FORMULAS(REEL_POINT_AT_FORMULA)};
#undef REEL_POINT_AT_FORMULA
  return *kAll[formula_index(value)];
}

Variable as_ordinary_op(Operation operation, const Variable& a, const Variable& b,
                        const Variable& c) {
  switch (operation) {
    case Operation::equal: return a == b;
    case Operation::unequal: return a != b;
    case Operation::less: return a < b;
    case Operation::at_most: return a <= b;
    case Operation::choose: return where(a != 0, b, c);
    case Operation::floor_divide: return floor_divide(a, b);
    case Operation::widen: return a;
    case Operation::round_to_f16: return cast(a, DType::f16);
    case Operation::round_to_bf16: return cast(a, DType::bf16);
    case Operation::round_to_f32: return cast(a, DType::f32);
    case Operation::detach: return a.detach();
    default: break;
  }
  return apply(formula_with(operation), a, b);
}

Variable piece_for(const RecordedProgram& program, const Reading& reading, const Variable& whole) {
  if (reading.is_whole()) return whole;
  const int64_t size = program.shape_at(reading.place)[reading.axis];
  return slice(program.facts[reading.place].is_tracked ? whole : whole.detach(), reading.axis,
               reading.begin, reading.begin + size);
}

}  // namespace

GradientProgram::GradientProgram(const RecordedProgram& forward)
    : forward_(forward), gradients_(forward.instructions.size()) {
  instructions_.reserve(3 * forward.instructions.size());
  instructions_.assign(forward.instructions.begin(), forward.instructions.end());
}

void GradientProgram::seed(Place value, size_t array) {
  add_term(value, add(Instruction::of_read(array)));
}

// In the order of the tape, so that terms are added as a pass over the single ops would.
void GradientProgram::propagate() {
  for (auto value = static_cast<Place>(gradients_.size()); value-- > 0;) {
    if (gradients_[value] != 0 && forward_.instructions[value].has_operands())
      propagate_from(value, gradients_[value]);
  }
}

void GradientProgram::propagate_from(Place value, Place grad) {
  const Operation operation = forward_.instructions[value].operation;
  const auto [a, b, c, unused] = forward_.instructions[value].operands;
  const auto is_tracked = [&](Place operand) { return forward_.facts[operand].is_tracked; };
  if (operation == Operation::choose) {
    const Place zero = add(Instruction::of_number(0));
    if (is_tracked(b)) add_term(b, add({operation, {a, grad, zero, a}}));
    if (is_tracked(c)) add_term(c, add({operation, {a, zero, grad, a}}));
    return;
  }
  if (operation == Operation::widen) return add_term(a, grad);
  if (operation < Operation::first_formula)  // It rounds, and so its gradient is rounded too.
    return add_term(a, add(Instruction::of(operation, grad, grad)));

  const Formula& formula = formula_with(operation);
  for (int side = 0; side < 2; ++side) {
    const Derivative& derivative = side == 0 ? formula.by_a : formula.by_b;
    const Place operand = side == 0 ? a : b;
    if (!is_tracked(operand)) continue;
    // What it does not read need not be computed again.
    const auto if_read = [&](Reads which, Place place) {
      return (derivative.reads & which) != 0 ? place : grad;
    };
    const Instruction term{gradient_of(operation, side),
                           {grad, if_read(kA, a), if_read(kB, b), if_read(kResult, value)}};
    add_term(operand, derivative.kernels.exists() ? add(term) : grad);
  }
}

void GradientProgram::add_term(Place value, Place term) {
  Place& sum = gradients_[value];
  sum = sum == 0 ? term : add(Instruction::of(kValueOf<formulas::Add>, sum, term));
}

Place GradientProgram::add(const Instruction& instruction) {
  instructions_.push_back(instruction);
  return static_cast<Place>(instructions_.size() - 1);
}

std::vector<Variable> in_ordinary_ops(const RecordedProgram& program,
                                      std::span<const Place> results,
                                      std::span<const Variable> inputs) {
  const Schedule schedule(program.instructions, results);
  std::vector<Variable> registers(schedule.registers);
  std::vector<Variable> values(results.size());
  for (const Instruction& step : schedule.steps) {
    Variable value;
    if (step.operation == Operation::number) {
      value = Tensor::full({}, step.number(), program.computed, inputs[0].device());
    } else if (step.operation == Operation::read) {
      const Reading& reading = program.readings[schedule.reads[step.array()]];
      value = piece_for(program, reading, inputs[reading.input]);
    } else {
      const auto [a, b, c, unused] = step.operands;
      value = as_ordinary_op(step.operation, registers[a], registers[b], registers[c]);
    }
    registers[step.result] = cast(value, program.computed);
    if (step.write != Instruction::kUnwritten)
      values[step.write] = cast(value, program.facts[results[step.write]].dtype);
  }
  return values;
}

}  // namespace reel::detail
