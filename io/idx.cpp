#include <reel/io/idx.h>

#include <algorithm>
#include <array>
#include <bit>

#include <reel/base/internal/fail.h>
#include <reel/io/internal/input_file.h>
#include <reel/io/internal/other_formats.h>

namespace reel::io {
namespace {

using detail::InputFile;

struct ElementType {
  unsigned char code;
  size_t bytes;
  DType dtype;
};

constexpr std::array<ElementType, 6> kElementTypes{{{0x08, 1, DType::u8},
                                                    {0x09, 1, DType::i32},
                                                    {0x0B, 2, DType::i32},
                                                    {0x0C, 4, DType::i32},
                                                    {0x0D, 4, DType::f32},
                                                    {0x0E, 8, DType::f64}}};

using Word = std::array<unsigned char, 4>;

Word read_header_word(InputFile& file) {
  Word word{};
  if (file.read(word.data(), word.size()) != word.size()) file.fail("is cut off inside its header");
  return word;
}

const ElementType& element_type(const InputFile& file, const Word& magic) {
  for (const ElementType& type : kElementTypes) {
    if (magic[0] == 0 && magic[1] == 0 && magic[2] == type.code) return type;
  }
  file.fail(
      fmt::format("is not an IDX file: it starts with the bytes {:02x} {:02x} {:02x} {:02x}{}",
                  magic[0], magic[1], magic[2], magic[3], detail::guess_other_format(file)));
}

Shape read_shape(InputFile& file, int rank) {
  if (rank > kMaxRank)
    file.fail(fmt::format("has {} axes; a tensor has at most {}", rank, kMaxRank));
  Shape shape;
  double extent = 1;
  for (int axis = 0; axis < rank; ++axis) {
    const Word word = read_header_word(file);
    shape.push_back(int64_t{word[0]} << 24 | word[1] << 16 | word[2] << 8 | word[3]);
    extent *= std::max(1.0, static_cast<double>(shape[axis]));
  }
  if (extent >= 0x1p59)
    file.fail(fmt::format("has a damaged header: shape {} is too large", shape));
  return shape;
}

// From `type.bytes` big-endian bytes for each element, at the start of the tensor's own memory.
void decode_in_place(const Tensor& tensor, const ElementType& type) {
  auto* bytes = static_cast<unsigned char*>(tensor.output_bytes());
  if (type.bytes == size_of(type.dtype)) {
    if (type.bytes == 1 || std::endian::native == std::endian::big) return;
    for (int64_t i = 0; i < tensor.numel(); ++i, bytes += type.bytes)
      std::reverse(bytes, bytes + type.bytes);
    return;
  }
  auto* values = tensor.output_data<int32_t>();
  for (int64_t i = tensor.numel() - 1; i >= 0; --i) {  // Backwards, since the elements grow.
    const unsigned char* element = bytes + static_cast<size_t>(i) * type.bytes;
    const int high = element[0] < 128 ? element[0] : element[0] - 256;
    values[i] = type.bytes == 1 ? high : high * 256 + element[1];
  }
}

}  // namespace

Tensor read_idx(const std::string& path) {
  InputFile file("read_idx", path);
  if (file.is_empty()) file.fail("is empty");
  const Word magic = read_header_word(file);
  const ElementType& type = element_type(file, magic);
  const Shape shape = read_shape(file, magic[3]);

  const size_t expected = static_cast<size_t>(shape.numel()) * type.bytes;
  const auto fail_short = [&](const std::string& held) {
    file.fail(fmt::format("is cut off: shape {} needs {} bytes after the header, and it holds {}",
                          shape, expected, held));
  };
  if (const auto held = file.shortfall(expected)) fail_short(*held);

  Tensor tensor = Tensor::empty(shape, type.dtype, Device::cpu());
  const size_t got = file.read(tensor.output_bytes(), expected);
  if (got < expected) fail_short(std::to_string(got));
  if (char extra = 0; file.read(&extra, 1) != 0) {
    file.fail(
        fmt::format("holds more than the {} bytes that its shape {} needs; was it "
                    "transferred as text?",
                    expected, shape));
  }
  decode_in_place(tensor, type);
  return tensor;
}

}  // namespace reel::io
