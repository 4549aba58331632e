#include <reel/backend/instruction_set.h>

#include <algorithm>

#include <reel/backend/cpu/targets.h>
#include <reel/base/internal/fail.h>

namespace reel {
namespace {

constinit std::atomic<bool> uses_bf16_instructions = false;

void choose_set(InstructionSet set) {
  uses_bf16_instructions = set == InstructionSet::avx512_bf16;
  simd::chosen_set = static_cast<int>(std::min(set, InstructionSet::avx512));
}

}  // namespace

constinit std::atomic<int> simd::chosen_set = simd::kNotChosen;

InstructionSet simd::choose_best_set() {
  choose_set(supported_instruction_sets().back());
  return static_cast<InstructionSet>(chosen_set.load());
}

std::string to_string(InstructionSet set) {
  switch (set) {
    case InstructionSet::neon: return "neon";
    case InstructionSet::avx2: return "avx2";
    case InstructionSet::avx512: return "avx512";
    case InstructionSet::avx512_bf16: return "avx512_bf16";
    default: return "baseline";
  }
}

std::vector<InstructionSet> supported_instruction_sets() {
  // The macro asks nothing where there is one target. On ARM without AES, as in a Raspberry Pi 4,
  // Highway 1.0's function would deny NEON and print a warning.
  const int64_t targets = HWY_SUPPORTED_TARGETS & HWY_TARGETS;
  std::vector<InstructionSet> sets{InstructionSet::baseline};
  if ((targets & HWY_NEON) != 0) sets.push_back(InstructionSet::neon);
  if ((targets & HWY_AVX2) != 0) sets.push_back(InstructionSet::avx2);
  if ((targets & HWY_AVX3) != 0) sets.push_back(InstructionSet::avx512);
#if HWY_TARGETS & HWY_AVX3
  __builtin_cpu_init();
  if ((targets & HWY_AVX3) != 0 && __builtin_cpu_supports("avx512bf16")) {
    // Intel's cores take two cycles for a dot product of pairs, and one for its two multiply-adds.
    sets.insert(sets.end() - (__builtin_cpu_is("intel") ? 1 : 0), InstructionSet::avx512_bf16);
  }
#endif
  return sets;
}

InstructionSet instruction_set() {
  const InstructionSet set = simd::active_set();
  return uses_bf16_instructions ? InstructionSet::avx512_bf16 : set;
}

void set_instruction_set(InstructionSet set) {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  if (std::find(sets.begin(), sets.end(), set) == sets.end()) {
    detail::fail("set_instruction_set: {} is not supported here; the best is {}", set, sets.back());
  }
  choose_set(set);
}

}  // namespace reel
