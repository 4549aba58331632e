#include "files.h"

#include <fmt/format.h>
#include <reel/base/error.h>
#include <reel/io/text.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <list>
#include <system_error>

namespace {

[[noreturn]] void fail_to_write(const std::string& path) {
  throw std::system_error(errno, std::generic_category(), fmt::format("cannot write '{}'", path));
}

// Has a file exist for a while, since only those that do can be compared.
class Touched {
 public:
  explicit Touched(const std::string& path) {
    std::error_code ignored;
    const bool existed = std::filesystem::exists(path, ignored);
    if (!std::ofstream(path, std::ios::app)) fail_to_write(path);
    if (!existed) made_ = std::filesystem::canonical(path);
  }
  Touched(const Touched&) = delete;
  Touched& operator=(const Touched&) = delete;
  ~Touched() {
    std::error_code ignored;
    std::filesystem::remove(made_, ignored);
  }

 private:
  std::filesystem::path made_;
};

}  // namespace

void require_writable(const std::vector<FlaggedPath>& outputs, std::vector<FlaggedPath> inputs) {
  std::list<Touched> touched;
  for (const auto& [flag, path] : outputs) {
    if (path.empty()) continue;
    touched.emplace_back(path);
    for (const FlaggedPath& other : inputs) {
      std::error_code ignored;
      if (!std::filesystem::equivalent(path, other.path, ignored)) continue;
      throw reel::Error(
          fmt::format("{} would write over '{}', which is the file of {}; give it another", flag,
                      path, other.flag));
    }
    inputs.push_back({flag, path});
  }
}

void write_file(const std::string& path, const std::string& text) {
  if (!std::filesystem::is_other(path)) return reel::io::write_text(path, text);
  std::ofstream stream(path);  // Such as /dev/stdout.
  if (!(stream << text).flush()) fail_to_write(path);
}

std::string read_lines(const std::string& path) {
  std::string text;
  char before = 0;
  for (const char letter : reel::io::read_text(path)) {
    if (letter != '\n' || before != '\r') text += letter == '\r' ? '\n' : letter;
    before = letter;
  }
  return text;
}
