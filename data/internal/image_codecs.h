#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <reel/data/image_file.h>
#include <reel/io/internal/input_file.h>

// All that needs libjpeg or libpng. Both report an error by a longjmp.
namespace reel::detail {

struct EncodedImage {
  /// Throws if the header claims too many pixels, or if those need more bytes than there are.
  void require_size(int64_t height, int64_t width, int64_t least_bytes) const;
  [[noreturn]] void fail_as_cut_off() const;

  const InputFile& file;
  std::string_view bytes;
  const data::ImageOptions& options;
};

struct DecodedImage {
  Tensor pixels;  ///< Contiguous u8 [3, height, width], as they are stored.
  std::optional<int> orientation;
};

DecodedImage decode_jpeg(const EncodedImage& source);
DecodedImage decode_png(const EncodedImage& source);

}  // namespace reel::detail
