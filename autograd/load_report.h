#pragma once

#include <string>
#include <vector>

namespace reel {

/// What a load left alone, by full name.
struct LoadReport {
  /// A full name, and the reason in words.
  struct Misfit {
    std::string name, reason;
  };

  std::vector<std::string> missing;  ///< In the program and not in the file.
  std::vector<std::string> extra;    ///< In the file and not in the program.
  std::vector<Misfit> misfits;       ///< In both, but of another shape, say.

  /// True if everything was loaded.
  bool empty() const { return missing.empty() && extra.empty() && misfits.empty(); }
};

/// One line for each of the first 20 of each kind.
std::string to_string(const LoadReport& report);

}  // namespace reel
