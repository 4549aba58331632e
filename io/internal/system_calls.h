#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

// Calls on files, in the forms that work on every system.
namespace reel::detail {

/// macOS refuses a read or a write of 2 GiB or more, where Linux does a part of it.
inline constexpr size_t kMostBytesAtOnce = size_t{1} << 30;

/// As `write`, which may take fewer bytes than it is given.
inline ssize_t write_some(int file, const void* data, size_t bytes) {
  return ::write(file, data, std::min(bytes, kMostBytesAtOnce));
}

/// As `fsync`, which on macOS leaves the data in the drive's cache.
inline int sync_to_disk(int file) {
#ifdef F_FULLFSYNC
  if (fcntl(file, F_FULLFSYNC) == 0) return 0;
  // Not every file system has it. After a failure of the drive, fsync could still report success.
  if (errno == EIO || errno == ENOSPC) return -1;
#endif
  return fsync(file);
}

}  // namespace reel::detail
