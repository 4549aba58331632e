#include <reel/data/image_file.h>
#include <reel/data/image_transforms.h>
#include <reel/data/internal/exif.h>

#include <stdexcept>

#include "parsers.h"

namespace reel::test {
namespace {

std::vector<std::string> exif_seeds() {
  std::vector<std::string> seeds;
  for (const char* name : {"images/turned_6.jpg", "images/turned_7.jpg"}) {  // Both byte orders.
    const std::string jpeg = golden(name);
    const size_t start = jpeg.find("Exif") + 6;
    seeds.push_back(jpeg.substr(start, jpeg.find("\xFF\xDB") - start));
  }
  return seeds;
}

void read_exif(std::string_view bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());  // With nothing after it to read.
  const std::optional<int> orientation = detail::exif_orientation({exact.data(), exact.size()});
  if (!orientation) throw Error("there is no orientation");
  if (*orientation < 1 || *orientation > 8) throw std::logic_error("there is no such orientation");
}

std::vector<std::string> image_seeds() {
  return {golden("images/turned_6.jpg"), golden("images/progressive.jpg"),
          golden("images/cmyk.jpg"), golden("images/palette.png"),
          golden("images/turned_7_at_the_end.png")};
}

void read_and_resize_image(std::string_view bytes) {
  data::resize(data::read_image(as_file(bytes), {.max_pixels = 1 << 18}), {5, 7});
}

const Listed kExifParser({"exif", exif_seeds, read_exif});
const Listed kImageParser({"image", image_seeds, read_and_resize_image});

}  // namespace
}  // namespace reel::test
