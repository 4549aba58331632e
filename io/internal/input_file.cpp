#include <reel/io/internal/input_file.h>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include <reel/base/internal/fail.h>
#include <reel/io/internal/system_calls.h>

namespace reel::detail {
namespace {

constexpr std::array<unsigned char, 3> kGzipMagic{0x1F, 0x8B, Z_DEFLATED};

std::string system_reason() { return std::generic_category().message(errno); }

}  // namespace

InputFile::InputFile(const char* op, std::string path) : op_(op), path_(std::move(path)) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path_, error);
  if (error) fail(fmt::format("cannot be opened: {}", error.message()));
  if (is_directory(status)) fail("is a folder, not a file");
  if (!is_regular_file(status)) fail("is not a regular file; save the data to one first");
  size_ = std::filesystem::file_size(path_, error);
  file_.reset(std::fopen(path_.c_str(), "rb"));
  if (!file_) fail(fmt::format("cannot be opened: {}", system_reason()));

  std::array<unsigned char, kGzipMagic.size()> start{};
  read_stored(start.data(), start.size());
  if (std::fseek(file_.get(), 0, SEEK_SET) != 0)
    fail(fmt::format("cannot be read: {}", system_reason()));
  is_gzip_ = start == kGzipMagic;
  if (!is_gzip_) return;
  packed_.resize(size_t{1} << 17);
  constexpr int kExpectGzipHeader = 16;
  if (inflateInit2(&stream_, MAX_WBITS + kExpectGzipHeader) != Z_OK)
    fail("cannot be unpacked: out of memory");
}

size_t InputFile::read(void* to, size_t bytes) {
  const size_t got =
      is_gzip_ ? read_unpacked(static_cast<unsigned char*>(to), bytes) : read_stored(to, bytes);
  position_ += got;
  return got;
}

void InputFile::seek(uint64_t position) {
  if (position == position_) return;
  if (!is_gzip_ || position < position_) {
    position_ = is_gzip_ ? 0 : std::min(position, size_);
    if (fseeko(file_.get(), static_cast<off_t>(position_), SEEK_SET) != 0)
      fail(fmt::format("cannot be read: {}", system_reason()));
    if (!is_gzip_) return;
    inflateReset(&stream_);
    stream_.avail_in = 0;
    is_between_members_ = false;
  }
  std::vector<char> unkept(std::min<uint64_t>(position - position_, uint64_t{1} << 18));
  while (position_ < position) {
    if (read(unkept.data(), std::min<uint64_t>(unkept.size(), position - position_)) == 0) return;
  }
}

std::string InputFile::first_bytes(size_t bytes) const {
  std::string start(bytes, '\0');
  start.resize(InputFile(op_, path_).read(start.data(), bytes));
  return start;
}

size_t InputFile::read_stored(void* to, size_t bytes) {
  size_t got = 0;
  while (got < bytes) {
    const size_t wanted = std::min(bytes - got, kMostBytesAtOnce);
    const size_t part = std::fread(static_cast<char*>(to) + got, 1, wanted, file_.get());
    got += part;
    if (part < wanted) break;
  }
  if (std::ferror(file_.get()) != 0) fail(fmt::format("cannot be read: {}", system_reason()));
  return got;
}

bool InputFile::has_packed_input() {
  if (stream_.avail_in == 0) {
    stream_.next_in = packed_.data();
    stream_.avail_in = static_cast<uInt>(read_stored(packed_.data(), packed_.size()));
  }
  return stream_.avail_in > 0;
}

size_t InputFile::read_unpacked(unsigned char* to, size_t bytes) {
  stream_.next_out = to;
  const auto done = [&] { return static_cast<size_t>(stream_.next_out - to); };
  while (done() < bytes) {
    const bool has_input = has_packed_input();
    if (is_between_members_) {
      // As gzip does, go on into another member and ignore other trailing bytes.
      if (!has_input || *stream_.next_in != kGzipMagic[0]) break;
      inflateReset(&stream_);
    }
    stream_.avail_out = static_cast<uInt>(std::min<size_t>(bytes - done(), UINT32_MAX));
    const int status = inflate(&stream_, Z_NO_FLUSH);
    is_between_members_ = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR) fail("is cut off: its gzip stream ends early; download it again");
    if (status != Z_OK && status != Z_STREAM_END) {
      fail(fmt::format("holds damaged gzip data ({}); download it again",
                       stream_.msg == nullptr ? zError(status) : stream_.msg));
    }
  }
  return done();
}

std::optional<std::string> InputFile::shortfall(uint64_t bytes) const {
  constexpr uint64_t kBestDeflateRatio = 1032;
  const uint64_t room = (is_gzip_ ? size_ * kBestDeflateRatio : size_) - position_;
  if (bytes > room) return fmt::format("{}{}", is_gzip_ ? "at most " : "", room);
  if (!is_gzip_ || bytes < uint64_t{64} << 20) return std::nullopt;
  // A gzip file ends with its length, unless it is cut off or has several members. Then only
  // unpacking it tells.
  uint32_t length = 0;
  const auto place = static_cast<off_t>(size_ - sizeof(length));
  if (pread(fileno(file_.get()), &length, sizeof(length), place) > 0 &&
      length == static_cast<uint32_t>(position_ + bytes)) {
    return std::nullopt;
  }
  const uint64_t length_found = InputFile(op_, path_).length_up_to(position_ + bytes);
  if (length_found == position_ + bytes) return std::nullopt;
  return std::to_string(length_found - position_);
}

void InputFile::fail(const std::string& problem) const {
  detail::fail("{}: '{}' {}", op_, path_, problem);
}

}  // namespace reel::detail
