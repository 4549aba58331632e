#include <algorithm>
#include <csetjmp>
#include <cstdio>
// After <cstdio>, which it needs.
#include <jpeglib.h>
// After jpeglib.h, whose version picks its codes.
#include <jerror.h>

#include <reel/backend/scratch.h>
#include <reel/base/internal/fail.h>
#include <reel/data/internal/exif.h>
#include <reel/data/internal/image_codecs.h>
#include <reel/data/internal/image_rows.h>

namespace reel::detail {
namespace {

// Each scan may take a few bytes and a pass over all pixels. Encoders write about ten.
constexpr int kMostJpegScans = 256;

class JpegDecoder {
 public:
  explicit JpegDecoder(const EncodedImage& source) : source_(source) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = stop_if_pixels_are_lost;
    progress_.progress_monitor = [](j_common_ptr info) {
      if (static_cast<JpegDecoder*>(info->client_data)->has_too_many_scans()) stop(info);
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  DecodedImage decode() {
    call([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(source_.bytes.data()),
                   source_.bytes.size());
      jpeg_set_marker_processor(&info_, JPEG_APP0 + 1, note_exif);
      jpeg_read_header(&info_, TRUE);
    });
    const int64_t height = info_.image_height;
    const int64_t width = info_.image_width;
    // Huffman codes take at least a bit for each block of 64 pixels. Arithmetic ones have no such
    // floor, and their decoder cannot tell that a file is cut off.
    if (info_.arith_code == TRUE)
      source_.file.fail("is a JPEG with arithmetic coding; save it again as an ordinary JPEG");
    source_.require_size(height, width, height * width / 64 / 8);

    const Tensor image = Tensor::empty({3, height, width}, DType::u8, Device::cpu());
    const bool is_cmyk = info_.num_components == 4;
    info_.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    // Into aligned memory, libjpeg-turbo would write past the cache, and each row is read at once.
    const ScratchArray<uint8_t> buffer(4 * width + 4);
    uint8_t* pixels = buffer.data() + 4;
    call([&] { jpeg_start_decompress(&info_); });
    for (int64_t row = 0; row < height; ++row) {
      call([&] { jpeg_read_scanlines(&info_, &pixels, 1); });
      (is_cmyk ? set_row_from_cmyk : set_row_from_rgb)(image, row, pixels);
    }
    call([&] { jpeg_finish_decompress(&info_); });
    return {image, exif_orientation(exif_)};
  }

 private:
  [[noreturn]] static void stop(j_common_ptr info) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    std::longjmp(static_cast<JpegDecoder*>(info->client_data)->way_out_, 1);
  }

  // libjpeg only warns of missing or damaged data, and fills in grey.
  static void stop_if_pixels_are_lost(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless) stop(info);
  }

  // Passes over an APP1 segment. `jpeg_save_markers` would take time quadratic in their number.
  static boolean note_exif(j_decompress_ptr info) {
    constexpr std::string_view kMark("Exif\0\0", 6);
    const JOCTET* start = info->src->next_input_byte;
    const size_t left = info->src->bytes_in_buffer;
    const size_t length = left < 2 ? 2 : std::max(2, start[0] << 8 | start[1]);
    info->src->skip_input_data(info, length);  // It stops at the end of the file.
    const std::string_view data(reinterpret_cast<const char*>(start) + 2, length - 2);
    std::string_view& exif = static_cast<JpegDecoder*>(info->client_data)->exif_;
    if (exif.empty() && data.starts_with(kMark)) exif = data.substr(kMark.size());
    return TRUE;
  }

  // `steps` must hold nothing with a destructor.
  void call(const auto& steps) {
    if (setjmp(way_out_) != 0) fail_with_the_cause();  // NOLINT(modernize-avoid-setjmp-longjmp)
    steps();
  }

  [[noreturn]] void fail_with_the_cause() {
    if (has_too_many_scans())
      source_.file.fail(fmt::format("has more than {} scans, which is the limit", kMostJpegScans));
    if (errors_.msg_code == JWRN_JPEG_EOF) source_.fail_as_cut_off();
    std::array<char, JMSG_LENGTH_MAX> cause{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), cause.data());
    source_.file.fail(fmt::format("is a damaged or unsupported JPEG: {}", cause.data()));
  }

  bool has_too_many_scans() const { return info_.input_scan_number > kMostJpegScans; }

  const EncodedImage& source_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf way_out_{};
  std::string_view exif_;
};

}  // namespace

DecodedImage decode_jpeg(const EncodedImage& source) { return JpegDecoder(source).decode(); }

}  // namespace reel::detail
