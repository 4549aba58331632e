#pragma once

#include <string_view>

#include <reel/io/internal/input_file.h>

// What people get by mistake when they download a file, told by how it starts. A guess is the end
// of a message, from "; ", or else empty.
namespace reel::detail {

constexpr size_t kTellingBytes = 512;  ///< Enough for any guess.

bool is_lfs_pointer(std::string_view start);

/// It knows no formats that are text.
std::string_view guess_binary_format(std::string_view start);

/// For what should have been binary, however much of it has been read.
std::string_view guess_other_format(const InputFile& file);

}  // namespace reel::detail
