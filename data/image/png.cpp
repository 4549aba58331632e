#include <png.h>

#include <new>

#include <reel/base/internal/fail.h>
#include <reel/data/internal/exif.h>
#include <reel/data/internal/image_codecs.h>
#include <reel/data/internal/image_rows.h>

namespace reel::detail {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(const EncodedImage& source) : source_(source), unread_(source.bytes) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedImage decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    call([&] {
      png_set_read_fn(png_, this, read);
      // Texts and profiles are not unpacked: they can be a thousand times the file's size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                  reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png_, info_);
    });
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    constexpr int64_t kBestDeflateRatio = 1032;
    source_.require_size(height, width,
                         height * width / (8 * kBestDeflateRatio) * png_get_bit_depth(png_, info_));

    const auto& background = source_.options.background;
    int passes = 0;
    call([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      background ? png_set_add_alpha(png_, 255, PNG_FILLER_AFTER) : png_set_strip_alpha(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });

    // Each pass of an interlaced image adds to the rows of the one before.
    const auto row_bytes = static_cast<int64_t>(png_get_rowbytes(png_, info_));
    const int64_t kept_rows = passes > 1 ? height : 1;
    const Tensor rows = Tensor::empty({kept_rows, row_bytes}, DType::u8, Device::cpu());
    const Tensor image = Tensor::empty({3, height, width}, DType::u8, Device::cpu());
    for (int pass = 1; pass <= passes; ++pass) {
      for (int64_t row = 0; row < height; ++row) {
        uint8_t* pixels = rows.output_data<uint8_t>() + row % kept_rows * row_bytes;
        call([&] { png_read_row(png_, pixels, nullptr); });
        if (pass < passes) continue;
        background ? set_row_from_rgba(image, row, pixels, *background)
                   : set_row_from_rgb(image, row, pixels);
      }
    }
    call([&] { png_read_end(png_, info_); });
    return {image, exif_orientation(exif())};
  }

 private:
  static void read(png_structp png, png_bytep to, size_t bytes) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    self.is_cut_off_ = bytes > self.unread_.size();
    if (self.is_cut_off_) png_longjmp(png, 1);
    self.unread_.remove_prefix(self.unread_.copy(reinterpret_cast<char*>(to), bytes));
  }

  [[noreturn]] static void stop(png_structp png, const char* cause) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->cause_;
    std::string_view(cause).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }

  static void ignore(png_structp /*png*/, const char* /*warning*/) {}

  // `steps` must hold nothing with a destructor.
  void call(const auto& steps) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    if (setjmp(png_jmpbuf(png_)) != 0) fail_with_the_cause();
    steps();
  }

  [[noreturn]] void fail_with_the_cause() const {
    if (is_cut_off_) source_.fail_as_cut_off();
    source_.file.fail(fmt::format("is a damaged or unsupported PNG: {}", cause_.data()));
  }

  std::string_view exif() const {
    png_uint_32 bytes = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(png_, info_, &bytes, &data);
    return {reinterpret_cast<const char*>(data), bytes};
  }

  const EncodedImage& source_;
  std::string_view unread_;
  bool is_cut_off_ = false;
  std::array<char, 256> cause_{};
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, ignore);
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

DecodedImage decode_png(const EncodedImage& source) { return PngDecoder(source).decode(); }

}  // namespace reel::detail
