// Files whose headers do not tell the truth about their size.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <chrono>

#include "support/with_files.h"
#include "trials.h"

namespace reel::test {
namespace {

class FalseClaims : public WithFiles {
 protected:
  static std::string safetensors_header(int64_t bytes) {
    const std::string size = std::to_string(bytes);
    const std::string json = R"({"__metadata__":{"reel.format":"1"},"x":{"dtype":"U8","shape":[)" +
                             size + R"(],"data_offsets":[0,)" + size + "]}}";
    const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{json.size()});
    return std::string(length.begin(), length.end()) + json;
  }

  static std::string idx_header(int64_t bytes) {
    std::string header("\0\0\x08\x01", 4);
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(bytes >> shift);
    return header;
  }

  static int64_t peak_kib() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return usage.ru_maxrss / 1024;
#else
    return usage.ru_maxrss;
#endif
  }

  // In a process of its own, so that the peak is this read's.
  void expect_refused(const std::string& bytes, void (*load)(const std::string&),
                      const std::string& reason) {
    const std::string path = write(bytes);
    const auto start = std::chrono::steady_clock::now();
    const pid_t child = fork();
    if (child == 0) {
      const int64_t before = peak_kib();
      if (!fails_with([&] { load(path); }, {reason})) _exit(1);
      _exit(peak_kib() - before < 90'000 ? 0 : 2);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0) << reason;
    slowest = std::max(slowest, std::chrono::steady_clock::now() - start);
  }

  std::chrono::steady_clock::duration slowest{};
};

TEST_F(FalseClaims, AreRefusedInLittleMemory) {
  struct Format {
    std::string (*header)(int64_t);
    void (*load)(const std::string&);
  };
  const std::string megabyte = gzip(std::string(1 << 20, '\0'));
  const auto zeros = [&](int64_t megabytes) {
    std::string members;
    for (int64_t i = 0; i < megabytes; ++i) members += megabyte;
    return members;
  };
  const std::string bomb = zeros(1024);
  for (const auto& [header, load] :
       {Format{idx_header, [](const std::string& path) { io::read_idx(path); }},
        {safetensors_header, [](const std::string& path) { io::load_safetensors(path); }},
        {safetensors_header, [](const std::string& path) { io::Checkpoint().load(path); }}}) {
    expect_refused(header(2'000'000'000) + "short", load, "is cut off");
    expect_refused(gzip(header(2'000'000'000)) + bomb, load, "is cut off");
    expect_refused(gzip(header(1000)) + bomb, load, "holds more than");
    // Its size allows the claim, so it has to be unpacked.
    expect_refused(gzip(header(129 << 20)) + zeros(128), load, "holds 134217728");
  }
  report("milliseconds for the slowest refusal", slowest / std::chrono::milliseconds(1));
}

}  // namespace
}  // namespace reel::test
