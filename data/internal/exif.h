#pragma once

#include <optional>
#include <string_view>

namespace reel::detail {

/// The orientation, from 1 to 8, in EXIF data that starts with its TIFF header. Data that has none,
/// or is damaged, gives nothing: viewers then show the pixels as they are stored.
std::optional<int> exif_orientation(std::string_view exif);

}  // namespace reel::detail
