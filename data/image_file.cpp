#include <reel/data/image_file.h>

#include <algorithm>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/option_checks.h>
#include <reel/data/internal/image_codecs.h>
#include <reel/data/internal/image_rows.h>
#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/other_formats.h>
#include <reel/io/internal/png_writer.h>

namespace reel::detail {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMostImageFileBytes = int64_t{1} << 30;

struct ImageSignature {
  size_t place;
  std::string_view mark, format;
};

constexpr auto kOtherImageFormats = std::to_array<ImageSignature>({
    {0, "GIF8", "a GIF image"},
    {8, "WEBP", "a WebP image"},
    {4, "ftypavi", "an AVIF image"},
    {4, "ftyphe", "a HEIC image"},
    {4, "ftypmif1", "a HEIF image"},
    {4, "ftyp", "a video or a camera's raw file"},
    {0, "II*\0"sv, "a TIFF image or a camera's raw file"},
    {0, "MM\0*"sv, "a TIFF image or a camera's raw file"},
    {0, "BM", "a BMP image"},
    {0, "8BPS", "a Photoshop document"},
    {0, "\xFF\x0A", "a JPEG XL image"},
    {4, "JXL ", "a JPEG XL image"},
    {4, "jP  ", "a JPEG 2000 image"},
    {0, "\xFF\x4F\xFF\x51", "a JPEG 2000 image"},
    {0, "P5\n", "a PGM image"},
    {0, "P6\n", "a PPM image"},
    {0, "<svg", "an SVG drawing"},
    {0, "<?xml", "XML, such as an SVG drawing"},
});

[[noreturn]] void fail_as_no_image(const InputFile& file, std::string_view start) {
  if (start.empty()) file.fail("is empty");
  for (const auto& [place, mark, format] : kOtherImageFormats) {
    if (start.size() > place && start.substr(place).starts_with(mark))
      file.fail(fmt::format("is {}; convert it to JPEG or PNG", format));
  }
  file.fail(fmt::format("is neither a JPEG nor a PNG{}", guess_other_format(file)));
}

// Returns whether the file may have more.
bool append_image_bytes(InputFile& file, size_t count, std::string& bytes) {
  const size_t before = bytes.size();
  bytes.resize(before + count);
  bytes.resize(before + file.read(bytes.data() + before, count));
  return bytes.size() == before + count;
}

Tensor turned_upright(const Tensor& pixels, int orientation) {
  if (orientation == 1) return pixels;
  // 5 to 8 are 1 to 4 for the transposed image.
  const int turn = (orientation - 1) % 4;
  return mirrored_image(orientation > 4 ? pixels.transpose(1, 2) : pixels, turn >= 2,
                        turn == 1 || turn == 2);
}

}  // namespace

void EncodedImage::require_size(int64_t height, int64_t width, int64_t least_bytes) const {
  if (height * width > options.max_pixels) {
    file.fail(fmt::format("is {} pixels wide and {} high; max_pixels allows {} in all", width,
                          height, options.max_pixels));
  }
  if (least_bytes > std::ssize(bytes)) fail_as_cut_off();
}

void EncodedImage::fail_as_cut_off() const {
  file.fail(fmt::format(
      "is cut off: the image goes on past its {} bytes; copy or download it again", bytes.size()));
}

}  // namespace reel::detail

namespace reel::data {

Tensor read_image(const std::string& path, const ImageOptions& options) {
  detail::require_positive("read_image", "max_pixels", options.max_pixels);
  detail::InputFile file("read_image", path);
  std::string bytes;
  bool has_more = detail::append_image_bytes(file, 1 << 16, bytes);
  const bool is_jpeg = bytes.starts_with("\xFF\xD8\xFF");
  if (!is_jpeg && !bytes.starts_with("\x89PNG")) detail::fail_as_no_image(file, bytes);
  if (!file.shortfall(detail::kMostImageFileBytes + 1 - bytes.size()))
    file.fail("holds more than 1 GiB, which is the limit for an image");
  while (has_more) has_more = detail::append_image_bytes(file, bytes.size(), bytes);

  const detail::EncodedImage source{file, bytes, options};
  const auto [pixels, orientation] = is_jpeg ? decode_jpeg(source) : decode_png(source);
  return detail::turned_upright(pixels, orientation.value_or(1));
}

void write_png(const std::string& path, const Tensor& image) {
  if (image.dtype() != DType::u8 || image.rank() != 3 || image.shape()[0] > 4 ||
      image.numel() == 0 || image.numel() >= 1 << 30) {
    detail::fail(
        "write_png: the image is {} {}; it must be u8 [channels, height, width], with 1 to 4 "
        "channels and 1 to 2^30 - 1 values",
        image.dtype(), image.shape());
  }
  const std::string bytes = detail::encode_png(image);
  detail::AtomicFile file("write_png", path);
  file.write(bytes.data(), bytes.size());
  file.commit();
}

}  // namespace reel::data
