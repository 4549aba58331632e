#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace std::string_literals;
using OtherFormats = WithFiles;

TEST_F(OtherFormats, EveryReaderSaysWhatAFileIs) {
  std::string tar = "mnist/train-images";
  tar.resize(257);
  tar += "ustar";
  const std::vector<std::pair<std::string, std::string>> files{
      {"version https://git-lfs.github.com/spec/v1\r\noid sha256:4d7a\r\nsize 12\r\n", "Git LFS"},
      {"PK\3\4\0\0\x08\x08"s, "PyTorch"},
      {"\x80\x04\x95\x18\1\0\0\0"s, "pickle"},
      {"BZh91AY&SY\0"s, "bzip2"},
      {"\3757zXZ\0\0\4"s, "with xz"},
      {"\x28\xB5\x2F\xFD\x04\x58\x21\0"s, "zstd"},
      {tar, "tar archive"},
      {gzip(tar), "tar archive"},
      {gzip(gzip("words")), "gzipped twice"},
      {"\x93NUMPY\1\0"s, "NumPy"},
      {"%PDF-1.4\n\0"s, "PDF"}};
  for (const auto& [bytes, kind] : files) {
    const std::string path = write(bytes);
    EXPECT_ERROR(io::read_text(path), path, kind);
    EXPECT_ERROR(io::read_idx(path), path, kind);
    EXPECT_ERROR(io::load_safetensors(path), path, kind);
    EXPECT_ERROR(io::load_safetensors_metadata(path), path, kind);
    EXPECT_ERROR(io::Checkpoint().load(path), path, kind);
  }
}

TEST_F(OtherFormats, TextInPlaceOfNumbersIsCalledText) {
  for (const char* text : {"Entry not found", "versicolor,7.0,3.2\r\n"}) {
    EXPECT_ERROR(io::read_idx(write(text)), "looks like text");
    EXPECT_ERROR(io::load_safetensors(write(text)), "looks like text");
  }
}

TEST_F(OtherFormats, AnyNameComesBackFromTheJsonOfAHeader) {
  const std::string path = folder() + "/names";
  for (const std::string& name : {R"(a"b\)"s, "\r\n\t\1\0"s, "=1+1"s, "<&>"s, "{0}%s"s, "é名"s}) {
    Variable w = parameter(tensor({2}));
    io::save_safetensors(path, {{name, w.value()}}, {{name, name}});
    EXPECT_TRUE(io::load_safetensors(path).contains(name));
    EXPECT_EQ(io::load_safetensors_metadata(path), (io::Metadata{{name, name}}));

    io::Checkpoint checkpoint;
    checkpoint.add(name, w).save(path);
    w.value().fill(0);
    checkpoint.load(write(gzip(read(path))));
    EXPECT_TRUE(near(w, {2}));
  }
}

}  // namespace
}  // namespace reel::test
