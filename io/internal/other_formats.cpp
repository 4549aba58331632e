#include <reel/io/internal/other_formats.h>

#include <algorithm>
#include <cctype>

namespace reel::detail {
namespace {

// By the name of a zip archive's first member.
bool is_npz(std::string_view start) {
  constexpr size_t kNameLength = 26;
  constexpr size_t kName = 30;
  return start.starts_with("PK\3\4") && start.size() > kName &&
         start.substr(kName, static_cast<unsigned char>(start[kNameLength])).ends_with(".npy");
}

}  // namespace

bool is_lfs_pointer(std::string_view start) { return start.starts_with("version https://git-lfs"); }

std::string_view guess_binary_format(std::string_view start) {
  constexpr size_t kTarMarkOffset = 257;
  if (start.starts_with("\x1F\x8B\x08")) return "; it was gzipped twice, so unpack it once";
  if (is_npz(start)) return "; it is NumPy's .npz archive, so read it with io::load_npz";
  if (start.starts_with("PK\3\4"))
    return "; it is a zip archive, or PyTorch's own format, so unpack or convert it";
  if (start.size() > kTarMarkOffset && start.substr(kTarMarkOffset).starts_with("ustar"))
    return "; it is a tar archive, so unpack it";
  if (start.starts_with("BZh")) return "; it is packed with bzip2, so unpack it";
  if (start.starts_with("\3757zXZ")) return "; it is packed with xz, so unpack it";
  if (start.starts_with("\x28\xB5\x2F\xFD")) return "; it is packed with zstd, so unpack it";
  if (start.starts_with("\x80") && start.size() > 1 && start[1] >= 2 && start[1] <= 5) {
    return "; it looks like a Python pickle, as PyTorch and Paddle write, so convert it";
  }
  if (start.starts_with("\x93NUM")) return "; it is NumPy's .npy, so read it with io::load_npy";
  if (start.starts_with("GGUF")) return "; it is in the GGUF format, so convert it";
  if (start.starts_with("\x89HDF")) return "; it is in the HDF5 format, so convert it";
  if (start.starts_with("%PDF")) return "; it is a PDF document";
  return "";
}

std::string_view guess_other_format(const InputFile& file) {
  const std::string start = file.first_bytes(kTellingBytes);
  if (const std::string_view guess = guess_binary_format(start); !guess.empty()) return guess;
  if (is_lfs_pointer(start)) return "; it looks like a Git LFS pointer, so run git lfs pull";
  if (start.starts_with("\xEF\xBB\xBF") || start.starts_with("\xFF\xFE") ||
      start.starts_with("\xFE\xFF")) {
    return "; it starts with a byte-order mark, so it was saved as text";
  }
  if (start.starts_with('{')) return "; it looks like JSON";
  if (start.find('<') < 4) return "; it looks like a web page";
  const auto is_text = [](unsigned char byte) {
    return (byte >= ' ' && byte <= 0xF4) || std::isspace(byte) != 0;  // UTF-8 has none higher.
  };
  if (std::all_of(start.begin(), start.end(), is_text))
    return "; it looks like text, such as a table or a server's error message";
  return "";
}

}  // namespace reel::detail
