#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace reel::detail {

/// Reads a file from start to end, unpacking it if its content is gzip, whatever its name. Each
/// error starts with `op` and names the path. It drives `inflate` itself because `gzread` can miss
/// a cut in the last bytes of a file.
class InputFile {
 public:
  InputFile(const char* op, std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() { inflateEnd(&stream_); }

  /// Returns how many bytes it got, which is fewer only at the end. Throws for damaged or cut-off
  /// gzip data; the checksum is verified when a read reaches the end.
  size_t read(void* to, size_t bytes);

  /// No more than this can be read, so a header that claims more can be refused without trying.
  uint64_t most_bytes() const;
  bool is_gzip() const { return is_gzip_; }

  /// "op: 'path' " followed by the problem.
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  size_t read_stored(void* to, size_t bytes);
  size_t read_unpacked(unsigned char* to, size_t bytes);
  bool has_packed_input();

  const char* op_;
  std::string path_;
  std::unique_ptr<std::FILE, Close> file_;
  uint64_t size_ = 0;
  bool is_gzip_ = false;
  bool is_between_members_ = false;
  std::vector<unsigned char> packed_;
  z_stream stream_{};
};

}  // namespace reel::detail
