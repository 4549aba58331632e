// Programs whose arrays need no gathering, converting or summing, and so next to no setting up.

#include <reel/backend/cpu/parallel.h>
#include <reel/base/internal/integers.h>
#include <reel/kernels/cpu/program_steps.h>

namespace reel::detail::cpu {
namespace {

bool is_flat_program(const ProgramProblem& p) {
  const auto is_flat = [&](const GridArray& x) {
    return x.strides[0] == 1 && x.dtype == p.computed;
  };
  return p.grid.rank == 1 && std::ranges::all_of(p.reads, is_flat) &&
         std::ranges::all_of(p.writes, is_flat);
}

void run_flat_program(const ProgramProblem& p) {
  const int64_t count = p.grid.count;
  // Short ones let the arithmetic on one block overlap the wait for the next.
  const int64_t block = usual_block(p, 2048);
  const int64_t grain = grain_for(block * std::ssize(p.schedule.steps) / 2);
  parallel_for(ceil_div(count, block), grain, [&](int64_t begin, int64_t end) {
    const ProgramSteps steps(p, std::min(block, count));
    for (int64_t position = begin * block; position < end * block; position += block) {
      const size_t offset = position * size_of(p.computed);
      steps.run(
          std::min(block, count - position),
          [&](size_t i) { return Source{p.reads[i].first + offset, 0}; },
          [&](size_t i, const auto& compute) { compute(p.writes[i].first + offset); });
    }
  });
}

}  // namespace

extern const ProgramMethod kFlatProgram{"flat", is_flat_program, run_flat_program};

}  // namespace reel::detail::cpu
