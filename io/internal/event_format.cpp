#include <reel/io/internal/event_format.h>

#include <array>
#include <bit>

namespace reel::detail::event_format {
namespace {

// CRC-32C, which zlib lacks. A library for it would be a dependency of the core for ten lines.
constexpr std::array<uint32_t, 256> kCrcOfByte = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * 0x82F63B78;
  }
  return table;
}();

uint32_t masked_crc(std::string_view bytes) {
  uint32_t crc = UINT32_MAX;
  for (const unsigned char byte : bytes) crc = kCrcOfByte[(crc ^ byte) & 0xFF] ^ crc >> 8;
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

template <class Unsigned>
std::string little_endian(Unsigned value) {
  std::string bytes;
  for (size_t i = 0; i < sizeof value; ++i) bytes += static_cast<char>(value >> 8 * i);
  return bytes;
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// A field is its number and wire type, and then its value. An integer or a double of 0 is left out.
std::string field(int number, int64_t value) {
  return value == 0 ? "" : varint(number << 3) + varint(value);
}

std::string field(int number, double value) {
  if (value == 0) return "";
  return varint(number << 3 | 1) + little_endian(std::bit_cast<uint64_t>(value));
}

std::string field(int number, float value) {
  return varint(number << 3 | 5) + little_endian(std::bit_cast<uint32_t>(value));
}

std::string field(int number, std::string_view bytes) {
  return (varint(number << 3 | 2) + varint(bytes.size())).append(bytes);
}

std::string field(int number, const std::vector<double>& values) {
  std::string packed;
  for (const double value : values) packed += little_endian(std::bit_cast<uint64_t>(value));
  return field(number, packed);
}

// The fields' numbers in TensorBoard's event.proto and summary.proto.
constexpr int kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5;
constexpr int kValue = 1, kTag = 1, kSimpleValue = 2, kImage = 4, kHistogram = 5;

std::string tagged(std::string_view tag, const std::string& value) {
  return field(kValue, field(kTag, tag) + value);
}

std::string record(const std::string& event) {
  const std::string length = little_endian<uint64_t>(event.size());
  return length + little_endian(masked_crc(length)) + event + little_endian(masked_crc(event));
}

}  // namespace

std::string scalar_summary(std::string_view tag, double value) {
  return tagged(tag, field(kSimpleValue, static_cast<float>(value)));
}

std::string histogram_summary(std::string_view tag, const Histogram& histogram) {
  const std::string fields = field(1, histogram.min) + field(2, histogram.max) +
                             field(3, histogram.count) + field(4, histogram.sum) +
                             field(5, histogram.sum_of_squares) + field(6, histogram.upper_edges) +
                             field(7, histogram.counts);
  return tagged(tag, field(kHistogram, fields));
}

std::string image_summary(std::string_view tag, int64_t channels, int64_t height, int64_t width,
                          std::string_view png) {
  const std::string fields =
      field(1, height) + field(2, width) + field(3, channels) + field(4, png);
  return tagged(tag, field(kImage, fields));
}

std::string first_record(double time) {
  return record(field(kWallTime, time) + field(kFileVersion, "brain.Event:1"));
}

std::string summary_record(double time, int64_t step, std::string_view summary) {
  return record(field(kWallTime, time) + field(kStep, step) + field(kSummary, summary));
}

std::string rewind_record(double time, int64_t step) {
  return summary_record(time, step == INT64_MAX ? step : step + 1, "");
}

}  // namespace reel::detail::event_format
