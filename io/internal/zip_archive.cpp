#include <reel/io/internal/zip_archive.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/other_formats.h>

namespace reel::detail {
namespace {

// The mark and the fixed length of each kind of record.
struct ZipRecordKind {
  std::string_view mark;
  size_t bytes;
};
constexpr ZipRecordKind kZipLocal{"PK\3\4", 30};
constexpr ZipRecordKind kZipCentral{"PK\1\2", 46};
constexpr ZipRecordKind kZipEnd{"PK\5\6", 22};
constexpr ZipRecordKind kZip64End{"PK\6\6", 56};
constexpr ZipRecordKind kZip64Locator{"PK\6\7", 20};

constexpr uint16_t kZipStored = 0;
constexpr uint16_t kZipEncrypted = 1;
constexpr uint16_t kZipUtf8 = 1 << 11;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kZip64Version = 45;
constexpr uint32_t kInZip64Field = UINT32_MAX;
constexpr size_t kZipChunk = size_t{1} << 17;

// Zip is little-endian, as Reel's machines are. Past the end it gives zeros.
template <class Number>
Number zip_number(std::string_view bytes, size_t place) {
  Number number = 0;
  if (place + sizeof number <= bytes.size()) std::memcpy(&number, &bytes[place], sizeof number);
  return number;
}

template <class... Numbers>
std::string zip_bytes(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return bytes;
}

[[noreturn]] void fail_zip(const InputFile& file, std::string_view problem) {
  file.fail(fmt::format("is a damaged zip archive: {}; copy or download it again", problem));
}

std::string read_zip_bytes(InputFile& file, size_t count) {
  std::string bytes(count, '\0');
  if (file.read(bytes.data(), count) != count) fail_zip(file, "a record runs past its end");
  return bytes;
}

std::string read_zip_record(InputFile& file, const ZipRecordKind& kind) {
  std::string record = read_zip_bytes(file, kind.bytes);
  if (!record.starts_with(kind.mark)) fail_zip(file, "a record is not where it is said to be");
  return record;
}

struct ZipDirectoryPlace {
  uint64_t entries, offset;
};

ZipDirectoryPlace find_zip_directory(InputFile& file) {
  // Only a comment may follow the last record.
  const uint64_t tail_bytes =
      std::min<uint64_t>(file.stored_bytes(), kZip64Locator.bytes + kZipEnd.bytes + UINT16_MAX);
  file.seek(file.stored_bytes() - tail_bytes);
  const std::string tail = read_zip_bytes(file, tail_bytes);
  const size_t end = tail.size() < kZipEnd.bytes
                         ? std::string::npos
                         : tail.rfind(kZipEnd.mark, tail.size() - kZipEnd.bytes);
  if (end == std::string::npos) fail_zip(file, "it is cut off before its list of members");
  if (end < kZip64Locator.bytes ||
      !tail.substr(end - kZip64Locator.bytes).starts_with(kZip64Locator.mark))
    return {zip_number<uint16_t>(tail, end + 10), zip_number<uint32_t>(tail, end + 16)};
  file.seek(zip_number<uint64_t>(tail, end - kZip64Locator.bytes + 8));
  const std::string record = read_zip_record(file, kZip64End);
  return {zip_number<uint64_t>(record, 32), zip_number<uint64_t>(record, 48)};
}

// Each of the extra fields is an id, a length and that many bytes.
std::string_view zip64_field_among(std::string_view fields) {
  while (fields.size() >= 4) {
    const std::string_view field = fields.substr(4, zip_number<uint16_t>(fields, 2));
    if (zip_number<uint16_t>(fields, 0) == kZip64Field) return field;
    fields.remove_prefix(4 + field.size());
  }
  return {};
}

ZipEntry read_zip_entry(InputFile& file) {
  const std::string record = read_zip_record(file, kZipCentral);
  ZipEntry entry{.name = read_zip_bytes(file, zip_number<uint16_t>(record, 28)),
                 .flags = zip_number<uint16_t>(record, 8),
                 .method = zip_number<uint16_t>(record, 10),
                 .crc = zip_number<uint32_t>(record, 16),
                 .packed_bytes = zip_number<uint32_t>(record, 20),
                 .bytes = zip_number<uint32_t>(record, 24),
                 .offset = zip_number<uint32_t>(record, 42)};
  const std::string fields = read_zip_bytes(file, zip_number<uint16_t>(record, 30));
  read_zip_bytes(file, zip_number<uint16_t>(record, 32));  // Its comment.
  std::string_view wide = zip64_field_among(fields);
  for (uint64_t* number : {&entry.bytes, &entry.packed_bytes, &entry.offset}) {
    if (*number != kInZip64Field || wide.size() < 8) continue;
    *number = zip_number<uint64_t>(wide, 0);
    wide.remove_prefix(8);
  }
  return entry;
}

std::string deflated_parts(const char* op, const std::vector<std::string_view>& parts) {
  z_stream stream{};
  constexpr int kDefaultMemoryLevel = 8;
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, kDefaultMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    fail("{}: cannot compress: out of memory", op);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, deflateEnd);
  std::string packed;
  const auto pack = [&](std::string_view bytes, int flush) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream.avail_in = static_cast<uInt>(bytes.size());
    std::array<char, 1 << 14> room;
    for (stream.avail_out = 0; stream.avail_out == 0;) {
      stream.next_out = reinterpret_cast<Bytef*>(room.data());
      stream.avail_out = room.size();
      deflate(&stream, flush);
      packed.append(room.data(), room.size() - stream.avail_out);
    }
  };
  for (const std::string_view part : parts) {
    for (size_t done = 0; done < part.size(); done += kZipChunk)
      pack(part.substr(done, kZipChunk), Z_NO_FLUSH);
  }
  pack({}, Z_FINISH);
  return packed;
}

}  // namespace

std::vector<ZipEntry> read_zip_directory(InputFile& file) {
  if (file.is_empty()) file.fail("is empty");
  const std::string start = file.first_bytes(kZipLocal.mark.size());
  if (start != kZipLocal.mark && start != kZipEnd.mark)
    file.fail(fmt::format("is not a zip archive, as an .npz file is{}", guess_other_format(file)));
  if (file.is_gzip()) file.fail("is a zip archive that was then gzipped, so unpack it once");

  const auto [count, directory] = find_zip_directory(file);
  file.seek(directory);
  std::vector<ZipEntry> entries;
  while (entries.size() < count) entries.push_back(read_zip_entry(file));
  if (read_zip_bytes(file, kZipCentral.mark.size()) == kZipCentral.mark)
    fail_zip(file, "it lists more members than it counts");
  std::ranges::sort(entries, {}, &ZipEntry::offset);
  uint64_t end = 0;
  for (const ZipEntry& entry : entries) {
    if (entry.offset < end || entry.offset > directory ||
        entry.packed_bytes > directory - entry.offset)
      fail_zip(file, fmt::format("'{}' overlaps another part", shortened(entry.name)));
    end = entry.offset + kZipLocal.bytes + entry.packed_bytes;
  }
  return entries;
}

ZipMember::ZipMember(InputFile& file, const ZipEntry& entry) : file_(file), entry_(entry) {
  if ((entry.flags & kZipEncrypted) != 0) fail("is encrypted; unzip it first");
  if (entry.method != kZipStored && entry.method != Z_DEFLATED) {
    fail(fmt::format("is packed by zip's method {}, and not by deflate; unzip it first",
                     entry.method));
  }
  if (entry.method == kZipStored && entry.bytes != entry.packed_bytes)
    fail("is damaged: it is not compressed, but has two sizes");
  file.seek(entry.offset);
  const std::string record = read_zip_record(file, kZipLocal);
  if (read_zip_bytes(file, zip_number<uint16_t>(record, 26)) != entry.name)
    fail("is damaged: its data has another name");
  data_start_ = file.position() + zip_number<uint16_t>(record, 28);
  file.seek(data_start_);
  if (entry.method == kZipStored) return;
  packed_.resize(std::min<uint64_t>(kZipChunk, entry.packed_bytes));
  if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) fail("cannot be unpacked: out of memory");
}

size_t ZipMember::read(void* to, size_t bytes) {
  bytes = std::min<uint64_t>(bytes, entry_.bytes - position_);
  auto* first = static_cast<unsigned char*>(to);
  // In chunks, so that the checksum finds them in the cache.
  for (size_t done = 0; done < bytes; done += kZipChunk) {
    const size_t chunk = std::min(kZipChunk, bytes - done);
    const size_t got = entry_.method == kZipStored ? file_.read(first + done, chunk)
                                                   : inflate_into(first + done, chunk);
    position_ += got;
    if (got < chunk)
      fail(fmt::format("is cut off: it holds {} of its {} bytes", position_, entry_.bytes));
    crc_ = crc32_z(crc_, first + done, chunk);
  }
  if (position_ == entry_.bytes && crc_ != entry_.crc)
    fail("does not match its checksum; copy or download the file again");
  return bytes;
}

size_t ZipMember::inflate_into(unsigned char* to, size_t bytes) {
  stream_.next_out = to;
  stream_.avail_out = static_cast<uInt>(bytes);
  for (int status = Z_OK; status == Z_OK && stream_.avail_out > 0;) {
    if (stream_.avail_in == 0) {
      const uint64_t left = data_start_ + entry_.packed_bytes - file_.position();
      stream_.next_in = packed_.data();
      stream_.avail_in =
          static_cast<uInt>(file_.read(packed_.data(), std::min<uint64_t>(packed_.size(), left)));
    }
    status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      fail(fmt::format("holds damaged data ({}); copy or download the file again",
                       stream_.msg == nullptr ? zError(status) : stream_.msg));
    }
  }
  return bytes - stream_.avail_out;
}

std::optional<std::string> ZipMember::shortfall(uint64_t bytes) const {
  if (bytes > entry_.bytes - position_) return std::to_string(entry_.bytes - position_);
  // A claim far beyond the file's size is first unpacked without keeping the data, which throws if
  // it is false. Such data unpacks fastest.
  if (bytes < uint64_t{64} << 20 || bytes / 16 < entry_.packed_bytes) return std::nullopt;
  const uint64_t place = file_.position();
  ZipMember again(file_, entry_);
  std::vector<char> unkept(kZipChunk);
  while (again.read(unkept.data(), unkept.size()) > 0) {
  }
  file_.seek(place);
  return std::nullopt;
}

void ZipMember::fail(const std::string& problem) const {
  file_.fail(fmt::format("has '{}', which {}", shortened(entry_.name), problem));
}

void ZipWriter::add(const std::string& name, std::vector<std::string_view> parts) {
  if (name.size() > UINT16_MAX || name.find('\0') != std::string::npos || !is_utf8(name)) {
    fail("{}: the name {} must be UTF-8, with no zero byte and at most 65,535 bytes", op_,
         json_string(shortened(name)));
  }
  uLong crc = 0;
  uint64_t bytes = 0;
  for (const std::string_view part : parts) {
    if (!part.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part.data()), part.size());
    bytes += part.size();
  }
  const std::string packed = compresses_ ? deflated_parts(op_, parts) : "";
  if (compresses_) parts = {packed};
  const uint64_t packed_bytes = compresses_ ? packed.size() : bytes;

  const bool is_ascii = std::ranges::all_of(name, [](unsigned char byte) { return byte < 0x80; });
  constexpr uint32_t kStartOf1980 = 0x0021'0000;  // So that the same tensors give the same file.
  const std::string common = zip_bytes(
      kZip64Version, static_cast<uint16_t>(is_ascii ? 0 : kZipUtf8),
      static_cast<uint16_t>(compresses_ ? Z_DEFLATED : kZipStored), kStartOf1980,
      static_cast<uint32_t>(crc), kInZip64Field, kInZip64Field, static_cast<uint16_t>(name.size()));
  constexpr uint16_t kMadeOnUnix = 3 << 8 | kZip64Version;
  constexpr uint32_t kOwnerMayReadAndWrite = 0600 << 16;
  directory_ += std::string(kZipCentral.mark) + zip_bytes(kMadeOnUnix) + common +
                zip_bytes(uint16_t{28}, /*comment*/ uint16_t{0}, /*disk*/ uint16_t{0},
                          /*is text*/ uint16_t{0}, kOwnerMayReadAndWrite, kInZip64Field) +
                name + zip_bytes(kZip64Field, uint16_t{24}, bytes, packed_bytes, written_);
  ++members_;
  write(std::string(kZipLocal.mark) + common + zip_bytes(uint16_t{20}) + name +
        zip_bytes(kZip64Field, uint16_t{16}, bytes, packed_bytes));
  for (const std::string_view part : parts) write(part);
}

void ZipWriter::commit() {
  const uint64_t offset = written_;
  const uint64_t bytes = directory_.size();
  write(directory_);
  // NumPy knows an empty archive only by the plain last record at its very start.
  if (members_ > 0) {
    write(std::string(kZip64End.mark) +
          zip_bytes(uint64_t{kZip64End.bytes - 12}, kZip64Version, kZip64Version,
                    /*disks*/ uint64_t{0}, members_, members_, bytes, offset));
    write(std::string(kZip64Locator.mark) +
          zip_bytes(/*disk*/ uint32_t{0}, offset + bytes, /*disks*/ uint32_t{1}));
  }
  const auto count = static_cast<uint16_t>(std::min<uint64_t>(members_, UINT16_MAX));
  const auto narrow = [](uint64_t number) {
    return static_cast<uint32_t>(std::min<uint64_t>(number, kInZip64Field));
  };
  write(std::string(kZipEnd.mark) + zip_bytes(/*disks*/ uint32_t{0}, count, count, narrow(bytes),
                                              narrow(offset), /*comment*/ uint16_t{0}));
  file_.commit();
}

void ZipWriter::write(std::string_view bytes) {
  file_.write(bytes.data(), bytes.size());
  written_ += bytes.size();
}

}  // namespace reel::detail
