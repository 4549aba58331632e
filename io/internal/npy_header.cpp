#include <reel/io/internal/npy_header.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>

namespace reel::detail {
namespace {

struct NpyType {
  std::string_view code;  // A kind and a size.
  DType dtype;
};

// The first for a dtype is the one that it is saved as.
constexpr std::array<NpyType, 12> kNpyTypes{{{"b1", DType::boolean},
                                             {"u1", DType::u8},
                                             {"i1", DType::i8},
                                             {"i2", DType::i16},
                                             {"i4", DType::i32},
                                             {"i8", DType::i64},
                                             {"f2", DType::f16},
                                             {"f4", DType::f32},
                                             {"f8", DType::f64},
                                             {"u2", DType::i32},
                                             {"u4", DType::i64},
                                             {"u8", DType::i64}}};

std::string_view what_npy_kind_holds(std::string_view code) {
  switch (code.empty() ? ' ' : code[0]) {
    case 'O': return "pickled Python objects, which are never loaded";
    case 'S':
    case 'U': return "text";
    case 'c': return "complex numbers";
    case 'M':
    case 'm': return "dates or times";
    case 'V': return "raw bytes, as NumPy saves bfloat16";
    default: return "a type that Reel does not have";
  }
}

class NpyDictParser {
 public:
  explicit NpyDictParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::set<std::string_view> keys;
    expect("{");
    items_until("}", [&] {
      const std::string_view key = quoted();
      if (!keys.insert(key).second) fail("each key once");
      expect(":");
      value_of(key);
    });
    if (keys.size() != 3) fail("descr, fortran_order and shape");
    skip_spaces();
    if (!rest_.empty()) fail("nothing after the dict");
    return header_;
  }

 private:
  void value_of(std::string_view key) {
    if (key == "descr") return descr();
    if (key == "shape") return shape();
    if (key != "fortran_order") fail("no other keys than descr, fortran_order and shape");
    header_.is_fortran_order = take("True");
    if (!header_.is_fortran_order) expect("False");
  }

  void descr() {
    if (take("[")) {
      throw Error(
          "holds records with named fields, which may be pickled; save each field as an array of "
          "numbers");
    }
    const std::string_view whole = quoted();
    const std::string_view code = whole.substr(whole.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto* type = std::ranges::find(kNpyTypes, code, &NpyType::code);
    if (type == kNpyTypes.end()) {
      detail::fail("holds {} (dtype {}); save it as booleans, integers or floats, as by astype",
                   what_npy_kind_holds(code), json_string(shortened(std::string(whole))));
    }
    header_.dtype = type->dtype;
    header_.element_bytes = code[1] - '0';
    header_.is_unsigned = code[0] == 'u';
    header_.is_big_endian = whole[0] == '>';
  }

  void shape() {
    double extent = 1;
    expect("(");
    items_until(")", [&] {
      int64_t size = -1;
      const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size).ptr;
      if (size < 0) fail("sizes that are whole numbers, none negative");
      rest_.remove_prefix(end - rest_.data());
      take("L");  // From Python 2.
      if (header_.shape.rank() == kMaxRank)
        detail::fail("has more than {0} axes; a tensor has at most {0}", kMaxRank);
      header_.shape.push_back(size);
      extent *= std::max(1.0, static_cast<double>(size));
    });
    if (extent >= 0x1p59) fail("a shape of fewer than 2^59 elements");
  }

  // With commas between them, and perhaps after the last.
  void items_until(std::string_view end, const auto& item) {
    while (!take(end)) {
      item();
      if (!take(",")) return expect(end);
    }
  }

  std::string_view quoted() {
    const char quote = take("'") ? '\'' : (expect("\""), '"');
    const size_t length = rest_.find(quote);
    if (length == std::string_view::npos) fail("a closing quote");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
  }

  bool take(std::string_view word) {
    skip_spaces();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) fail(word);
  }

  [[noreturn]] void fail(std::string_view wanted) const {
    detail::fail("has a damaged header: expected {}, before {}", wanted,
                 json_string(std::string(rest_.substr(0, 20))));
  }

  std::string_view rest_;
  NpyHeader header_{};
};

}  // namespace

NpyHeader parse_npy_header(std::string_view text) { return NpyDictParser(text).parse(); }

std::string encode_npy_header(const Shape& shape, DType dtype) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 size_of(dtype) == 1 ? '|' : '<',
                                 std::ranges::find(kNpyTypes, dtype, &NpyType::dtype)->code,
                                 joined(sizes, ", "), sizes.size() == 1 ? "," : "");
  // Tools that append rows rewrite the first size in place, and count on room for its digits.
  constexpr size_t kMostDigits = 21;
  if (!sizes.empty()) dict.append(kMostDigits - sizes[0].size(), ' ');
  constexpr size_t kBeforeDict = kNpyMark.size() + 4;
  dict.append(64 - (kBeforeDict + dict.size() + 1) % 64, ' ');
  dict += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dict.size()),
                                       static_cast<char>(dict.size() >> 8)};
  return std::string(kNpyMark) + version_and_length + dict;
}

}  // namespace reel::detail
