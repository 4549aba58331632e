#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

struct gzFile_s;

namespace reel::detail {

/// Reads a file from start to end, unpacking it if its content is gzip, whatever its name.
/// Each error starts with `op` and names the path.
class InputFile {
 public:
  InputFile(const char* op, std::string path);

  /// Returns how many bytes it got, which is fewer only at the end. Throws for damaged or cut-off
  /// gzip data; the checksum is verified when a read reaches the end.
  size_t read(void* to, size_t bytes);

  /// No more than this can be read, so a header that claims more can be refused without trying.
  uint64_t most_bytes() const;
  bool is_gzip() const { return is_gzip_; }

  /// "op: 'path' " followed by the problem.
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  const char* op_;
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  uint64_t size_ = 0;
  bool is_gzip_ = false;
};

}  // namespace reel::detail
