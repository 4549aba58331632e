#include <reel/io/internal/atomic_file.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <reel/base/internal/fail.h>
#include <reel/io/internal/system_calls.h>

namespace reel::detail {
namespace {

namespace fs = std::filesystem;

// Also where the last link leads to a file that is not there yet.
fs::path without_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code is_no_link;
    const fs::path next = fs::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

// A file without a name vanishes with a process that is killed. Not every file system has them.
int open_unnamed([[maybe_unused]] const fs::path& folder, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) {
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
#endif
  return -1;
}

}  // namespace

template <class Create>
void AtomicFile::take_temporary_name(const Create& create) {
  for (int attempt = 0; temporary_.empty(); ++attempt) {
    const fs::path name = folder_of(target_) / fmt::format(".reel-{}-{}.tmp", getpid(), attempt);
    if (create(name.c_str())) {
      temporary_ = name;
    } else {
      require(errno == EEXIST);
    }
  }
}

AtomicFile::AtomicFile(const char* op, std::string path)
    : op_(op), path_(std::move(path)), target_(without_links(path_)) {
  if (path_.empty()) fail("the path is empty");
  struct stat old{};
  const bool exists = stat(target_.c_str(), &old) == 0;
  require(exists || errno == ENOENT);
  if (exists && S_ISDIR(old.st_mode)) fail("it is a folder");
  if (exists && !S_ISREG(old.st_mode)) fail("it is not a regular file");
  require(!exists || access(target_.c_str(), W_OK) == 0);

  const mode_t mode = exists ? old.st_mode & 0777 : 0666;
  file_ = open_unnamed(folder_of(target_), mode);
  if (file_ < 0) {
    take_temporary_name([&](const char* name) {
      file_ = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
      return file_ >= 0;
    });
  }
  if (exists) fchmod(file_, mode);  // Past the umask. Some file systems have no modes to set.
}

AtomicFile::~AtomicFile() {
  close(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(const void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t written = write_some(file_, static_cast<const char*>(data) + done, bytes - done);
    require(written >= 0 || errno == EINTR);
    if (written > 0) done += written;
  }
}

void AtomicFile::commit() {
  require(sync_to_disk(file_) == 0);
  const std::string unnamed = fmt::format("/proc/self/fd/{}", file_);
  take_temporary_name([&](const char* name) {
    return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  });
  require(rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();

  // Some folders cannot be read, and some file systems cannot sync one. There is no more to do
  // then.
  const int folder = open(folder_of(target_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  const int error = sync_to_disk(folder) == 0 ? 0 : errno;
  close(folder);
  if (error != 0 && error != EINVAL && error != ENOTSUP) {
    detail::fail("{}: '{}' was written, but may not survive a power cut: {}", op_, path_,
                 std::generic_category().message(error));
  }
}

void AtomicFile::require(bool has_worked) const {
  if (!has_worked) fail(std::generic_category().message(errno));
}

void AtomicFile::fail(const std::string& reason) const {
  detail::fail("{}: cannot write '{}': {}", op_, path_, reason);
}

}  // namespace reel::detail
