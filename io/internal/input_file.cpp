#include <reel/io/internal/input_file.h>

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include <reel/base/internal/fail.h>

namespace reel::detail {

InputFile::InputFile(const char* op, std::string path)
    : op_(op), path_(std::move(path)), file_(nullptr, gzclose) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path_, error);
  if (error) fail(fmt::format("cannot be opened: {}", error.message()));
  if (is_directory(status)) fail("is a folder, not a file");
  if (!is_regular_file(status)) fail("is not a regular file; save the data to one first");
  size_ = std::filesystem::file_size(path_, error);
  file_.reset(gzopen(path_.c_str(), "rb"));
  if (!file_) fail(fmt::format("cannot be opened: {}", std::generic_category().message(errno)));
  gzbuffer(file_.get(), 1U << 17);
  is_gzip_ = gzdirect(file_.get()) == 0;
}

size_t InputFile::read(void* to, size_t bytes) {
  const size_t got = gzfread(to, 1, bytes, file_.get());
  int status = Z_OK;
  const std::string_view message = gzerror(file_.get(), &status);
  if (status == Z_BUF_ERROR) fail("is cut off: its gzip stream ends early; download it again");
  if (status == Z_ERRNO)
    fail(fmt::format("cannot be read: {}", std::generic_category().message(errno)));
  if (status != Z_OK) {
    // zlib puts the path and ": " before its reason.
    const std::string_view reason =
        message.starts_with(path_) ? message.substr(path_.size() + 2) : message;
    fail(fmt::format("holds damaged gzip data ({}); download it again", reason));
  }
  return got;
}

uint64_t InputFile::most_bytes() const {
  constexpr uint64_t kBestDeflateRatio = 1032;
  return is_gzip_ ? size_ * kBestDeflateRatio : size_;
}

void InputFile::fail(const std::string& problem) const {
  detail::fail("{}: '{}' {}", op_, path_, problem);
}

}  // namespace reel::detail
