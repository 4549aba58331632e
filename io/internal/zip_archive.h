#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/input_file.h>

// As much of the zip format as NumPy uses: stored and deflated members, and zip64.
namespace reel::detail {

struct ZipEntry {
  std::string name;
  uint16_t flags = 0, method = 0;
  uint32_t crc = 0;
  uint64_t packed_bytes = 0, bytes = 0;
  uint64_t offset = 0;  ///< Of its local header.
};

/// In the order of their data. Each has room of its own in the file, so their packed sizes add up
/// to less than the file's.
std::vector<ZipEntry> read_zip_directory(InputFile& file);

/// Reads one member as `InputFile` reads a file. Nothing else may use the file meanwhile.
class ZipMember {
 public:
  ZipMember(InputFile& file, const ZipEntry& entry);
  ZipMember(const ZipMember&) = delete;
  ZipMember& operator=(const ZipMember&) = delete;
  ~ZipMember() { inflateEnd(&stream_); }

  /// The checksum is verified when a read reaches the end.
  size_t read(void* to, size_t bytes);
  std::optional<std::string> shortfall(uint64_t bytes) const;
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  size_t inflate_into(unsigned char* to, size_t bytes);

  InputFile& file_;
  const ZipEntry& entry_;
  uint64_t data_start_ = 0, position_ = 0;
  uLong crc_ = 0;
  std::vector<unsigned char> packed_;
  z_stream stream_{};
};

/// It always writes zip64, so that small archives and large ones go the same way.
class ZipWriter {
 public:
  ZipWriter(const char* op, const std::string& path, bool compresses)
      : op_(op), file_(op, path), compresses_(compresses) {}

  /// A member that holds the parts, one after the other.
  void add(const std::string& name, std::vector<std::string_view> parts);
  void commit();

 private:
  void write(std::string_view bytes);

  const char* op_;
  AtomicFile file_;
  bool compresses_;
  uint64_t written_ = 0, members_ = 0;
  std::string directory_;
};

}  // namespace reel::detail
