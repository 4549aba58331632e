#include "files.h"

#include <fmt/format.h>
#include <reel/base/error.h>
#include <reel/io/text.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace {

[[noreturn]] void fail_to_write(const std::string& path) {
  throw std::system_error(errno, std::generic_category(), fmt::format("cannot write '{}'", path));
}

// Also where the last link leads to a file that is not there yet.
std::filesystem::path resolved(const std::string& path) {
  std::filesystem::path known = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  if (!std::filesystem::is_symlink(known)) return known;
  return resolved(known.parent_path() / std::filesystem::read_symlink(known));
}

// It makes no file, since a run that is killed would leave an empty one for the next to load.
bool can_write(const std::string& path) {
  if (std::filesystem::exists(path)) return static_cast<bool>(std::ofstream(path, std::ios::app));
  return access(resolved(path).parent_path().c_str(), W_OK | X_OK) == 0;
}

bool are_one_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return std::filesystem::exists(a) ? std::filesystem::equivalent(a, b, ignored)
                                    : resolved(a) == resolved(b);
}

}  // namespace

void require_writable(const std::vector<FlaggedPath>& outputs, std::vector<FlaggedPath> inputs) {
  for (const auto& [flag, path] : outputs) {
    if (path.empty()) continue;
    if (!can_write(path)) fail_to_write(path);
    for (const FlaggedPath& other : inputs) {
      if (!are_one_file(path, other.path)) continue;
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

void write_together(const std::string& folder,
                    const std::function<void(const std::string& staging)>& write) {
  namespace fs = std::filesystem;
  const fs::path staging = fs::path(folder) / ".saving";
  fs::remove_all(staging);  // What a run that was killed has left.
  fs::create_directory(staging);
  try {
    write(staging);
  } catch (...) {
    fs::remove_all(staging);
    throw;
  }
  const std::vector<fs::path> written(fs::recursive_directory_iterator(staging), {});
  for (const fs::path& path : written) {
    const fs::path place = folder / path.lexically_relative(staging);
    if (fs::is_directory(path)) {
      fs::create_directories(place);
    } else {
      fs::rename(path, place);
    }
  }
  fs::remove_all(staging);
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
