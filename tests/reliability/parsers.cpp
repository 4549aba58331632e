#include "parsers.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace reel::test {
namespace {

namespace fs = std::filesystem;

// In memory where the system has a place for that, since saving waits for the disk.
struct ScratchFolder {
  ScratchFolder() { fs::create_directories(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = (access("/dev/shm", W_OK) == 0 ? "/dev/shm" : fs::temp_directory_path()) /
                  ("reel-parsers-" + std::to_string(getpid()));
};

std::vector<Parser>& listed() {
  static std::vector<Parser> list;
  return list;
}

}  // namespace

Listed::Listed(const Parser& parser) noexcept {
  listed().push_back(parser);
  std::ranges::sort(listed(), {}, [](const Parser& each) { return std::string_view(each.name); });
}

const std::vector<Parser>& parsers() { return listed(); }

fs::path as_file(std::string_view bytes, const char* name) {
  static const ScratchFolder folder;
  std::ofstream(folder.path / name, std::ios::binary) << bytes;
  return folder.path / name;
}

std::string contents_of(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string golden(const char* name) {
  return contents_of(fs::path(REEL_SOURCE_DIR) / "tests/golden" / name);
}

}  // namespace reel::test
