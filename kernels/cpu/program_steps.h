#pragma once

#include <algorithm>
#include <bit>

#include <reel/kernels/maps.h>
#include <reel/kernels/programs.h>

// A program runs on a CPU as a chain of the single ops' own kernels, over blocks that are so short
// that its registers stay in the first-level cache. So it has the bits of those ops, on the
// machine's instruction set, and nothing is compiled at run time.
namespace reel::detail::cpu {

extern const std::array<MapKernel, kOperationCount> kOperationKernels;

/// How many elements it should take at a time.
inline int64_t usual_block(const ProgramProblem& p, size_t most_bytes) {
  constexpr size_t kCacheBytes = 32768;
  const size_t blocks = p.schedule.registers + p.writes.size();
  const size_t bytes = std::clamp<size_t>(std::bit_floor(kCacheBytes / blocks), 512, most_bytes);
  return static_cast<int64_t>(bytes / size_of(p.computed));
}

class ProgramSteps {
 public:
  ProgramSteps(const ProgramProblem& problem, int64_t longest_block)
      : steps_(problem.schedule.steps),
        computed_(problem.computed),
        bytes_(static_cast<int64_t>(cache_lines(longest_block * size_of(computed_)) * kAlignment)),
        arrays_(problem.schedule.registers),
        numbers_(problem.schedule.registers),
        memory_(problem.schedule.registers * bytes_) {}

  /// On one block. `read(array)` returns a Source, and `write(array, compute)` has
  /// `compute(memory)` fill memory that lasts for the block.
  void run(int64_t count, const auto& read, const auto& write) const {
    const void** const arrays = arrays_.data();
    double* const numbers = numbers_.data();
    for (const Instruction& step : steps_) {
      if (!step.has_operands()) {
        const Source given =
            step.operation == Operation::read ? read(step.array()) : Source{nullptr, step.number()};
        arrays[step.result] = given.array;
        numbers[step.result] = given.number;
        continue;
      }
      std::array<Source, 4> operands;
      for (size_t i = 0; i < operands.size(); ++i)
        operands[i] = {arrays[step.operands[i]], numbers[step.operands[i]]};
      const auto compute = [&](void* out) {
        arrays[step.result] = out;
        kOperationKernels[static_cast<size_t>(step.operation)](computed_, out, operands.data(),
                                                               count);
      };
      if (step.write == Instruction::kUnwritten) {
        compute(memory_.data() + step.result * bytes_);
      } else {
        write(step.write, compute);
      }
    }
  }

 private:
  std::span<const Instruction> steps_;
  DType computed_;
  int64_t bytes_;  // Of a register.
  // What each register holds. They are apart since a load that spans two recent stores stalls.
  ScratchArray<const void*> arrays_;
  ScratchArray<double> numbers_;
  ScratchArray<std::byte> memory_;
};

}  // namespace reel::detail::cpu
