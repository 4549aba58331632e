#pragma once

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>

// Trials put Reel through faults many times over. `./dev trials` runs them in full, and the tests
// run a quick version.
namespace reel::test {

inline int64_t trial_size(int64_t quick, int64_t full) {
  return std::getenv("REEL_FULL_TRIALS") == nullptr ? quick : full;
}

inline void report(const std::string& what, int64_t count) {
  std::cout << "  " << what << ": " << count << '\n';
}

}  // namespace reel::test
