#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace reel::test {

/// A reader of users' files, for libFuzzer and for the quick trial.
struct Parser {
  const char* name;
  /// Small good files.
  std::vector<std::string> (*seeds)();
  /// Reads these bytes as its kind of file, and uses the result. It may throw only a reel::Error.
  void (*read)(std::string_view bytes);
};

/// Adds a parser to the list. Each NAME_parsers.cpp has constants of this type.
struct Listed {
  explicit Listed(const Parser& parser) noexcept;
};

/// In the order of their names.
const std::vector<Parser>& parsers();

/// Writes the bytes to a file of that name in a scratch folder, and returns its path.
std::filesystem::path as_file(std::string_view bytes, const char* name = "input");
std::string contents_of(const std::filesystem::path& path);
/// The contents of a file in tests/golden/.
std::string golden(const char* name);

}  // namespace reel::test
