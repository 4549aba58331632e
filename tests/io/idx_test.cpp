#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace std::string_literals;

std::string idx(char type, const std::vector<uint32_t>& dims, const std::string& data) {
  std::string bytes{0, 0, type, static_cast<char>(dims.size())};
  for (const uint32_t size : dims) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + data;
}

class Idx : public WithFiles {
 protected:
  Tensor read(const std::string& bytes) const { return io::read_idx(write(bytes)); }
};

TEST_F(Idx, ReadsPlainAndGzippedFilesWhateverTheirNames) {
  const std::string bytes = idx(0x08, {2, 3}, "\x00\x0A\x0D\x1A\x80\xFF"s);
  const std::string in_two_members = gzip(bytes.substr(0, 6)) + gzip(bytes.substr(6));
  for (const std::string& content : {bytes, gzip(bytes), in_two_members}) {
    for (const char* name : {"a", "a.gz"}) {
      const Tensor x = io::read_idx(write(content, name));
      EXPECT_EQ(x.shape(), (Shape{2, 3}));
      EXPECT_EQ(x.dtype(), DType::u8);
      EXPECT_TRUE(near(x, {0, 10, 13, 26, 128, 255}));
    }
  }
}

TEST_F(Idx, ReadsEveryElementTypeAsBigEndian) {
  EXPECT_TRUE(near(read(idx(0x09, {3}, "\x7F\x80\xFF")), {127, -128, -1}, 0));
  EXPECT_TRUE(near(read(idx(0x0B, {2}, "\x01\x02\xFF\xFE")), {258, -2}, 0));
  EXPECT_TRUE(near(read(idx(0x0C, {}, "\xFF\xFF\xFE\x00"s)), {-512}, 0));
  EXPECT_TRUE(near(read(idx(0x0D, {1}, "\x3F\xC0\x00\x00"s)), {1.5}, 0));
  EXPECT_TRUE(near(read(idx(0x0E, {1}, "\xC0\x04\0\0\0\0\0\0"s)), {-2.5}, 0));
  EXPECT_EQ(read(idx(0x08, {0, 28}, "")).shape(), (Shape{0, 28}));
}

TEST_F(Idx, NoticesACutAtEveryByte) {
  const std::string bytes = idx(0x08, {2, 3}, "abcdef");
  for (const std::string& whole : {bytes, gzip(bytes)}) {
    for (size_t length = 1; length < whole.size(); ++length) {
      EXPECT_ERROR(read(whole.substr(0, length)), folder(), "cut off") << length;
    }
  }
  EXPECT_ERROR(read(gzip(bytes.substr(0, 14))), "cut off", "6 bytes", "holds 2");
  EXPECT_ERROR(read(""), "is empty");
}

TEST_F(Idx, NoticesAMissingChecksumAfterALargeBody) {
  const std::string packed = gzip(idx(0x08, {1 << 20}, std::string(1 << 20, 'x')));
  for (size_t lost = 1; lost <= 9; ++lost)
    EXPECT_ERROR(read(packed.substr(0, packed.size() - lost)), "cut off") << lost;
}

TEST_F(Idx, NoticesDamageAndExtraBytes) {
  std::string packed = gzip(idx(0x08, {3}, "abc"));
  packed[packed.size() - 6] ^= 1;
  EXPECT_ERROR(read(packed), "damaged", "incorrect data check");
  EXPECT_ERROR(read(idx(0x08, {3}, "a\r\nb")), "more than the 3 bytes");
  EXPECT_ERROR(read(gzip(idx(0x08, {3}, std::string(1 << 22, 0)))), "more than the 3 bytes");
}

TEST_F(Idx, RefusesAHugeClaimWithoutAllocatingIt) {
  const std::string claim = idx(0x0E, {1U << 31, 1U << 20}, "tiny");
  EXPECT_ERROR(read(claim), "cut off", "holds 4");
  EXPECT_ERROR(read(gzip(claim)), "cut off", "at most");
  EXPECT_ERROR(read(idx(0x08, {UINT32_MAX, UINT32_MAX, UINT32_MAX}, "")), "damaged header");
  EXPECT_ERROR(read(idx(0x08, std::vector<uint32_t>(9, 1), "x")), "9 axes");
}

TEST_F(Idx, SaysWhatAWrongFileIs) {
  EXPECT_ERROR(io::read_idx(folder() + "/missing"), "missing", "No such file");
  EXPECT_ERROR(io::read_idx(folder()), "is a folder");
  EXPECT_ERROR(read("<!DOCTYPE html>"), "not an IDX file", "web page");
  EXPECT_ERROR(read("version https://git-lfs"), "Git LFS");
  EXPECT_ERROR(read("PK\x03\x04...."), "zip");
  EXPECT_ERROR(read(gzip(gzip(idx(0x08, {1}, "x")))), "gzipped twice");
  EXPECT_ERROR(read(idx(0x07, {1}, "x")), "00 00 07 01");
}

TEST_F(Idx, MnistTakesEitherSpellingAndChecksThatItsFilesAgree) {
  EXPECT_ERROR(io::read_mnist(folder() + "/missing"), "missing", "not a folder");
  std::filesystem::create_directory(folder() + "/train-images-idx3-ubyte");
  write(idx(0x08, {2, 1, 2}, "abcd"), "train-images.idx3-ubyte");
  write(gzip(idx(0x08, {2}, "\x01\x02")), "train-labels-idx1-ubyte.gz");
  write(gzip(idx(0x08, {1, 1, 2}, "ef")), "t10k-images.idx3-ubyte.gz");
  EXPECT_ERROR(io::read_mnist(folder()), "no file t10k-labels-idx1-ubyte");

  write(idx(0x08, {2}, "\x03\x04"), "t10k-labels-idx1-ubyte");
  EXPECT_ERROR(io::read_mnist(folder()), "t10k-labels", "[2]", "1 images");

  write(idx(0x08, {1}, "\x03"), "t10k-labels-idx1-ubyte");
  const io::Mnist data = io::read_mnist(folder());
  EXPECT_TRUE(near(data.train.images, {97, 98, 99, 100}));
  EXPECT_TRUE(near(data.test.labels, {3}));
  EXPECT_EQ(data.train.labels.dtype(), DType::i64);
}

}  // namespace
}  // namespace reel::test
