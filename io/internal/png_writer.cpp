// By zlib alone, so that the core needs no image library.

#include <reel/io/internal/png_writer.h>

#include <zlib.h>

#include <array>
#include <new>

namespace reel::detail {
namespace {

std::string png_word(uint64_t value) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::string png_chunk(const char* type, const std::string& data) {
  const std::string body = type + data;
  const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return png_word(data.size()) + body + png_word(checksum);
}

// Each row starts with its filter, "Sub": a byte is stored less the one a pixel to its left.
std::vector<Bytef> filtered_png_rows(const Tensor& pixels) {
  const int64_t channels = pixels.shape()[0];
  const int64_t row_bytes = channels * pixels.shape()[2];
  const Tensor interleaved = pixels.to(Device::cpu()).permute({1, 2, 0}).contiguous();
  std::vector<Bytef> rows;
  rows.reserve(pixels.numel() + pixels.shape()[1]);
  for (int64_t start = 0; start < pixels.numel(); start += row_bytes) {
    const uint8_t* row = interleaved.data<uint8_t>() + start;
    rows.push_back(1);
    for (int64_t i = 0; i < row_bytes; ++i)
      rows.push_back(static_cast<Bytef>(row[i] - (i < channels ? 0 : row[i - channels])));
  }
  return rows;
}

}  // namespace

std::string encode_png(const Tensor& pixels) {
  const std::vector<Bytef> rows = filtered_png_rows(pixels);
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &size, rows.data(), rows.size(),
                Z_BEST_SPEED) != Z_OK) {
    throw std::bad_alloc();  // The only failure that is left.
  }
  packed.resize(size);

  constexpr char kBits = 8;
  constexpr std::array<char, 4> kColourTypes{0, 4, 2, 6};  // Grey and RGB, each also with alpha.
  const Shape& shape = pixels.shape();
  const std::string header = png_word(shape[2]) + png_word(shape[1]) +
                             std::string{kBits, kColourTypes[shape[0] - 1], 0, 0, 0};
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR", header) + png_chunk("IDAT", packed) +
         png_chunk("IEND", "");
}

}  // namespace reel::detail
