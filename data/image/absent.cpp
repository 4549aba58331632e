#include <reel/data/internal/absent.h>
#include <reel/data/internal/image_codecs.h>

namespace reel::detail {

constexpr std::string_view kImagePackages = "libjpeg-dev and libpng-dev";

DecodedImage decode_jpeg(const EncodedImage& /*source*/) {
  fail_as_absent("read_image", kImagePackages);
}

DecodedImage decode_png(const EncodedImage& /*source*/) {
  fail_as_absent("read_image", kImagePackages);
}

}  // namespace reel::detail
