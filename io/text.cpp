#include <reel/io/text.h>

#include <string_view>

#include <reel/base/internal/fail.h>
#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/input_file.h>
#include <reel/io/internal/other_formats.h>

namespace reel::io {

std::string read_text(const std::string& path) {
  constexpr size_t kChunk = 1 << 16;
  constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
  detail::InputFile file("read_text", path);
  std::string text;
  for (size_t got = kChunk; got == kChunk;) {
    const size_t start = text.size();
    text.resize(start + kChunk);
    got = file.read(text.data() + start, kChunk);
    text.resize(start + got);
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
      file.fail("is in UTF-16 or UTF-32; save it as UTF-8");
    }
    if (const size_t zero = text.find('\0', start); zero != std::string::npos) {
      file.fail(
          fmt::format("has a zero byte at offset {}; it must be UTF-8 text, plain or gzipped{}",
                      zero, detail::guess_binary_format(text)));
    }
  }
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  if (detail::is_lfs_pointer(text))
    file.fail("is a Git LFS pointer, and not the text itself; run git lfs pull");
  return text;
}

void write_text(const std::string& path, std::string_view text) {
  detail::AtomicFile file("write_text", path);
  file.write(text.data(), text.size());
  file.commit();
}

}  // namespace reel::io
