#pragma once

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string_view>

#include <reel/backend/instruction_set.h>

// Whether to use the BLAS that was loaded, which need not be the one that was linked against.
namespace reel::detail {

struct BlasFacts {
  /// Whether it is known to take calls from several threads at once. OpenBLAS's serial build gives
  /// wrong products then, and may hide behind a library that has only the standard names.
  bool is_thread_safe = false;
  /// The processor whose kernels OpenBLAS runs. On one that is newer than it is, that is an old
  /// one.
  std::string_view core = {};
};

/// Than Reel's own kernels for that set.
inline bool is_faster(const BlasFacts& blas, InstructionSet set) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(names, [&](std::string_view name) {
      return std::ranges::equal(name, blas.core, {}, {},
                                [](unsigned char letter) { return std::tolower(letter); });
    });
  };
  if (set == InstructionSet::baseline) return true;  // Even one call at a time.
  if (!blas.is_thread_safe) return false;
  if (blas.core.empty() || set == InstructionSet::neon) return true;
  return is_one_of({"skylakex", "cooperlake", "sapphirerapids"}) ||
         (set == InstructionSet::avx2 && is_one_of({"haswell", "zen", "excavator"}));
}

}  // namespace reel::detail
