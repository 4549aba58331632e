#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include <reel/backend/scratch.h>
#include <reel/kernels/formulas/operations.h>

// A *program* is a list of element-wise operations, each on the results of earlier ones. A
// *schedule* is the part of one that some results need, in the form that kernels run.
namespace reel::detail {

/// In a program, the position of the instruction that gives a value. In a schedule, a register.
using Place = uint16_t;

/// In a program that was recorded. Its derivative has more, but needs at most twice the registers.
inline constexpr int kMostInstructions = 256;

struct Instruction {
  static constexpr uint16_t kUnwritten = UINT16_MAX;

  static constexpr Instruction of_number(double number) {
    return {Operation::number, std::bit_cast<std::array<Place, 4>>(number)};
  }
  static constexpr Instruction of_read(size_t array) {
    return {Operation::read, {static_cast<Place>(array)}};
  }
  static constexpr Instruction of(Operation operation, Place a, Place b) {
    return {operation, {a, b, a, a}};
  }

  constexpr double number() const { return std::bit_cast<double>(operands); }
  constexpr Place array() const { return operands[0]; }
  constexpr bool has_operands() const { return operation > Operation::read; }

  Operation operation;
  std::array<Place, 4> operands;  ///< Those that it does not take repeat another.
  // These two are for a schedule.
  Place result = 0;
  uint16_t write = kUnwritten;  ///< Which of the results it is. Such a step has operands.
};

using Program = ScratchVector<Instruction>;

struct Schedule {
  Schedule(std::span<const Instruction> program, std::span<const Place> results);

  ScratchVector<Instruction> steps;
  /// The program's numbers for the arrays that the steps read, which count them from 0.
  ScratchVector<Place> reads;
  int registers = 0;
};

}  // namespace reel::detail
