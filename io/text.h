#pragma once

#include <string>

namespace reel::io {

/// The bytes of a text file, unpacked if it is gzip, and without a UTF-8 byte-order mark. Line ends
/// stay as they are. UTF-16, binary data, a Git LFS pointer and damaged gzip data are errors that
/// say so.
std::string read_text(const std::string& path);

}  // namespace reel::io
