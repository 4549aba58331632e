#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

struct Flags {
  std::string text = "/usr/share/dictd/gcide.dict.dz";
  int epochs = 5;
  int64_t width = 96;
  int64_t min_count = 5;
  uint64_t seed = 0;
  int threads = 0;  ///< 0 leaves Reel's default.
  std::vector<std::string> words;
};

/// Returns the exit status if the program should stop, having printed the help or an error.
std::optional<int> parse_flags(int argc, char** argv, Flags& flags);
