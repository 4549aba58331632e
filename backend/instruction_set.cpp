#include <reel/backend/instruction_set.h>

#include <algorithm>

#include <reel/backend/cpu/targets.h>
#include <reel/base/internal/fail.h>

namespace reel {

constinit std::atomic<int> simd::chosen_set = simd::kNotChosen;

std::string to_string(InstructionSet set) {
  switch (set) {
    case InstructionSet::neon: return "neon";
    case InstructionSet::avx2: return "avx2";
    case InstructionSet::avx512: return "avx512";
    default: return "baseline";
  }
}

std::vector<InstructionSet> supported_instruction_sets() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<InstructionSet> sets{InstructionSet::baseline};
  if ((targets & HWY_NEON) != 0) sets.push_back(InstructionSet::neon);
  if ((targets & HWY_AVX2) != 0) sets.push_back(InstructionSet::avx2);
  if ((targets & HWY_AVX3) != 0) sets.push_back(InstructionSet::avx512);
  return sets;
}

InstructionSet instruction_set() {
  static const InstructionSet best = supported_instruction_sets().back();
  int chosen = simd::kNotChosen;
  if (simd::chosen_set.compare_exchange_strong(chosen, static_cast<int>(best))) return best;
  return static_cast<InstructionSet>(chosen);
}

void set_instruction_set(InstructionSet set) {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  if (std::find(sets.begin(), sets.end(), set) == sets.end()) {
    detail::fail("set_instruction_set: {} is not supported here; the best is {}", set, sets.back());
  }
  simd::chosen_set.store(static_cast<int>(set));
}

}  // namespace reel
