#pragma once

#include <reel/backend/cuda/number.h>
#include <reel/backend/vector_loops.h>
#include <reel/kernels/schedule.h>

// A thread follows a schedule's steps for its own few elements, so a user's formula needs no nvcc.
// All threads take the same branches. Its registers are in local memory, which the cache holds.
namespace reel::detail::gpu {

template <class T, int Lanes>
struct alignas(Lanes * sizeof(T)) Register {
  std::array<T, Lanes> lanes;
};

template <class T, int Lanes>
struct StepOnLanes {
  template <class Function>
  __device__ void operator()(Function function) const {
    const auto operand = [&](int i) { return registers[step.operands[i]]; };
    const Register<T, Lanes> a = operand(0);
    const Register<T, Lanes> b = operand(1);
    Register<T, Lanes> result;
    if constexpr (kOperandCount<Function> == 2) {
      simd::unroll<Lanes>([&](int i) {
        result.lanes[i] = function(Number<T>(a.lanes[i]), Number<T>(b.lanes[i])).value;
      });
    } else {
      const Register<T, Lanes> c = operand(2);
      const Register<T, Lanes> d = operand(3);
      simd::unroll<Lanes>([&](int i) {
        result.lanes[i] = function(Number<T>(a.lanes[i]), Number<T>(b.lanes[i]),
                                   Number<T>(c.lanes[i]), Number<T>(d.lanes[i]))
                              .value;
      });
    }
    registers[step.result] = result;
  }

  const Instruction& step;
  Register<T, Lanes>* registers;
};

// Not inlined: it holds every formula.
template <class T, int Lanes>
__device__ __noinline__ void compute_step(Instruction step, Register<T, Lanes>* registers) {
  visit_operation(step.operation, StepOnLanes<T, Lanes>{step, registers});
}

/// The schedule has at most `Registers`. `read(array)` returns one, and `write(array, register)`
/// takes one.
template <class T, int Lanes, int Registers, class Read, class Write>
__device__ void interpret(const Instruction* steps, int count, const Read& read,
                          const Write& write) {
  std::array<Register<T, Lanes>, Registers> registers;
  for (int i = 0; i < count; ++i) {
    const Instruction step = steps[i];
    if (step.operation == Operation::read) {
      registers[step.result] = read(step.array());
    } else if (step.operation == Operation::number) {
      Register<T, Lanes> repeated;
      simd::unroll<Lanes>([&](int lane) { repeated.lanes[lane] = static_cast<T>(step.number()); });
      registers[step.result] = repeated;
    } else {
      compute_step(step, registers.data());
      if (step.write != Instruction::kUnwritten) write(step.write, registers[step.result]);
    }
  }
}

}  // namespace reel::detail::gpu
