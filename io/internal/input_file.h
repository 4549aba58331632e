#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace reel::detail {

/// Reads a file, unpacking it if its content is gzip, whatever its name. Each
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

  /// At most that many, unpacked, from the start of the file. `read` keeps its place.
  std::string first_bytes(size_t bytes) const;

  /// Of the next `read`, in unpacked bytes.
  uint64_t position() const { return position_; }
  /// Goes there, or to the end. Gzip data is unpacked on the way, from its start to go back.
  void seek(uint64_t position);
  /// Its unpacked length, or `most` if that is less. It moves there.
  uint64_t length_up_to(uint64_t most) {
    seek(most);
    return position_;
  }

  const std::string& path() const { return path_; }
  uint64_t stored_bytes() const { return size_; }
  bool is_gzip() const { return is_gzip_; }
  bool is_empty() const { return size_ == 0; }
  /// If fewer than `bytes` are left to read, how many, in words. So a header's false claim can be
  /// refused before it costs memory. Of gzip data, a claim below 64 MiB is not looked into.
  std::optional<std::string> shortfall(uint64_t bytes) const;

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
  uint64_t size_ = 0, position_ = 0;
  bool is_gzip_ = false;
  bool is_between_members_ = false;
  std::vector<unsigned char> packed_;
  z_stream stream_{};
};

}  // namespace reel::detail
