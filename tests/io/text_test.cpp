#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace std::string_literals;
using Text = WithFiles;

TEST_F(Text, IsTheSameGzippedOrNotAndWithOrWithoutAMark) {
  for (const std::string& text : {""s, "café\r\n\r\nend"s, std::string(1 << 17, 'a')}) {
    for (const std::string& saved : {text, "\xEF\xBB\xBF" + text}) {
      EXPECT_EQ(io::read_text(write(saved)), text);
      EXPECT_EQ(io::read_text(write(gzip(saved))), text);
    }
  }
}

TEST_F(Text, NamesWhatElseAFileIs) {
  EXPECT_ERROR(io::read_text(write("\xFF\xFEh\0i\0"s)), "read_text", "UTF-16");
  EXPECT_ERROR(io::read_text(write("h\0i\0"s)), "zero byte at offset 1", "UTF-8");
  EXPECT_ERROR(io::read_text(write(gzip("some words").substr(0, 20))), "cut off");
  EXPECT_ERROR(io::read_text(folder()), "folder");
  EXPECT_ERROR(io::read_text(write("version https://git-lfs.github.com/spec/v1\n")), "Git LFS");
}

TEST_F(Text, MayStartAsAnotherFormatDoes) {
  for (const char* text : {"version 2", "GGUF is a format", "BZh", "<p>", "{}", "Привет 你好"})
    EXPECT_EQ(io::read_text(write(text)), text);
}

TEST_F(Text, IsWrittenAsItIsInPlaceOfTheOldFile) {
  const std::string path = write("a longer, older text");
  io::write_text(path, "new\r\n");
  EXPECT_EQ(read(path), "new\r\n");
  EXPECT_ERROR(io::write_text(folder(), ""), "write_text", "folder");
}

}  // namespace
}  // namespace reel::test
