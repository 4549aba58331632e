#pragma once

#include <string>
#include <string_view>

namespace reel::io {

/// The bytes of a text file, unpacked if it is gzip, and without a UTF-8 byte-order mark. Line ends
/// stay as they are. UTF-16, binary data, a Git LFS pointer and damaged gzip data are errors that
/// say so.
std::string read_text(const std::string& path);

/// Writes these bytes as a file, as atomically as `save_safetensors`: after a crash or on a full
/// disk, the old file is whole.
void write_text(const std::string& path, std::string_view text);

}  // namespace reel::io
