#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reel::test {

/// A reader of users' files, for libFuzzer and for the quick trial.
struct Parser {
  std::string name;
  /// Small good files.
  std::vector<std::string> (*seeds)();
  /// Reads these bytes as its kind of file, and uses the result. It may throw only a reel::Error.
  void (*read)(std::string_view bytes);
};

const std::vector<Parser>& parsers();

}  // namespace reel::test
