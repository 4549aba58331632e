#include <reel/io/npy.h>

#include "support/with_files.h"

namespace reel::test {
namespace {

class NumPyFiles : public WithFiles {
 protected:
  static std::string kept(const std::string& name) {
    return source_folder() + "/tests/golden/numpy/" + name;
  }
  std::string path() const { return folder() + "/arrays"; }

  static std::string npy(const std::string& dict, const std::string& data = "") {
    return "\x93NUMPY\1" + std::string{0, static_cast<char>(dict.size()), 0} + dict + data;
  }
  static std::string bytes_shaped(const std::string& shape, const std::string& data = "") {
    return npy("{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + "}", data);
  }

  // An archive of 'a' and 'b', after a change to the record that lists 'b'.
  template <class Number>
  std::string with_b_listed(size_t place, Number number, bool compressed = false) const {
    io::save_npz(path(), {{"a", Tensor::ones({9})}, {"b", Tensor::ones({9})}}, {compressed});
    std::string bytes = read(path());
    bytes.replace(bytes.rfind("PK\1\2") + place, sizeof number,
                  reinterpret_cast<const char*>(&number), sizeof number);
    return write(bytes);
  }
  static constexpr size_t kFlags = 8, kMethod = 10, kCrc = 16, kSize = 55, kPackedSize = 63,
                          kOffset = 71;
};

TEST_F(NumPyFiles, ReadsEveryDTypeInEitherOrderOfBytesAndAxes) {
  const std::map<std::string, DType> dtypes{
      {"b1", DType::boolean}, {"u1", DType::u8},  {"i1", DType::i8},  {"i2", DType::i16},
      {"i4", DType::i32},     {"i8", DType::i64}, {"f2", DType::f16}, {"f4", DType::f32},
      {"f8", DType::f64},     {"u2", DType::i32}, {"u4", DType::i64}, {"u8", DType::i64}};
  const auto arrays = io::load_npz(kept("every_layout.npz"));
  EXPECT_EQ(arrays.size(), 48);
  for (const auto& [name, array] : arrays) {
    EXPECT_TRUE(same_bits(array, iota({2, 3, 4}).to(dtypes.at(name.substr(1, 2))))) << name;
    EXPECT_TRUE(array.is_contiguous());
  }
  EXPECT_TRUE(same_bits(io::load_npy(kept("version_3.npy.gz")), iota({2, 3, 4}).to(DType::f64)));
  EXPECT_EQ(io::load_npz(kept("mixed.npz"), {"extremes"}).at("extremes").to_vector<int64_t>(),
            (std::vector<int64_t>{0, 4294967295}));
}

TEST_F(NumPyFiles, WritesTheBytesThatNumPyDoes) {
  const Tensor counting = iota({2, 3, 4}).to(DType::f32);
  io::save_npy(path(), counting.transpose(0, 2).contiguous().transpose(0, 2));
  EXPECT_EQ(read(path()), read(kept("counting.npy")));
  EXPECT_TRUE(same_bits(io::load_npy(path()), counting));

  std::map<std::string, Tensor> arrays{{"scalar", Tensor::full({}, -1.5)},
                                       {"empty", Tensor::ones({0, 4})},
                                       {"é", Tensor::ones({1})}};
  for (int i = 0; i <= static_cast<int>(DType::i16); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (dtype != DType::bf16) arrays[to_string(dtype)] = iota({3, 4}).to(dtype);
  }
  io::save_npz(path(), arrays);
  EXPECT_EQ(read(path()), read(kept("zip64.npz")));
  const auto loaded = io::load_npz(kept("zip64.npz"));
  for (const auto& [name, array] : arrays) EXPECT_TRUE(same_bits(loaded.at(name), array)) << name;
}

TEST_F(NumPyFiles, CompressesAndSavesNothingAtAll) {
  const Tensor noise = Tensor::randn({50'000});
  io::save_npz(path(), {{"noise", noise}, {"zeros", Tensor::zeros({100'000})}},
               {.compressed = true});
  EXPECT_LT(std::filesystem::file_size(path()), 200'000);
  EXPECT_TRUE(same_bits(io::load_npz(path()).at("noise"), noise));
  EXPECT_TRUE(same_bits(io::load_npz(path()).at("zeros"), Tensor::zeros({100'000})));
  io::save_npz(path(), {});
  EXPECT_EQ(read(path()), "PK\5\6" + std::string(18, '\0'));
  EXPECT_TRUE(io::load_npz(path()).empty());
}

TEST_F(NumPyFiles, NamesWhatIsNotNumbers) {
  EXPECT_ERROR(io::load_npy(kept("objects.npy")), "load_npy", "objects.npy", "pickled");
  const std::map<std::string, std::string> causes{
      {"objects", "pickled"}, {"words", "text"},      {"waves", "complex"},
      {"days", "dates"},      {"records", "records"}, {"huge", "9223372036854775808"}};
  for (const auto& cause : causes)
    EXPECT_ERROR(io::load_npz(kept("mixed.npz"), {cause.first}), cause.first, cause.second);
  EXPECT_ERROR(io::load_npz(kept("mixed.npz"), {"x"}), "no array 'x'", "'days', 'extremes'");
}

TEST_F(NumPyFiles, EachReaderPointsToTheOther) {
  EXPECT_ERROR(io::load_npy(kept("mixed.npz")), "io::load_npz");
  EXPECT_ERROR(io::load_safetensors(kept("mixed.npz")), "io::load_npz");
  EXPECT_ERROR(io::load_npz(kept("counting.npy")), "io::load_npy");
  EXPECT_ERROR(io::load_npy(write("\x80\x04\x95\x18\1")), "pickle");
  EXPECT_ERROR(io::load_npz(write("version https://git-lfs.github.com/spec/v1\n")), "Git LFS");
  EXPECT_ERROR(io::load_npz(write(gzip(read(kept("mixed.npz"))))), "unpack it once");
}

TEST_F(NumPyFiles, TakesOtherWritersHeaders) {
  const Tensor loaded = io::load_npy(
      write(npy(R"({"shape":(1L,2L,),"fortran_order":False,"descr":"b1"})", {"\7\0", 2})));
  EXPECT_TRUE(same_bits(loaded, tensor({1, 0}, DType::boolean).reshape({1, 2})));
}

TEST_F(NumPyFiles, RefusesADamagedArray) {
  const auto load = [&](const std::string& bytes) { return io::load_npy(write(bytes)); };
  EXPECT_ERROR(load(""), "is empty");
  EXPECT_ERROR(load("\x93NUMPY\4\1"), "version 4.1");
  EXPECT_ERROR(load("\x93NUMPY\2\1\xFF\xFF\xFF\xFF"), "the limit is 65,535");
  EXPECT_ERROR(load(npy("{'descr': '<f4'}")), "descr, fortran_order and shape");
  EXPECT_ERROR(load(npy("{'shape': (), 'shape': ()}")), "each key once");
  EXPECT_ERROR(load(npy("{'descr")), "closing quote");
  for (const char* shape : {"(-1,)", "(1.5,)", "(,)", "[1]", "(99999999999999999999,)"})
    EXPECT_ERROR(load(bytes_shaped(shape)), "damaged header");
  EXPECT_ERROR(load(bytes_shaped("(4294967296, 4294967296)")), "2^59");
  EXPECT_ERROR(load(bytes_shaped("(1,1,1,1,1,1,1,1,1)")), "at most 8");
  EXPECT_ERROR(load(bytes_shaped("(1000000000000,)", "ab")), "cut off", "holds 2");
  EXPECT_ERROR(load(gzip(bytes_shaped("(3,)", "ab"))), "cut off", "holds 2");
  EXPECT_ERROR(load(gzip(bytes_shaped("(2000000000,)"))), "the limit is 1 GiB");
  EXPECT_ERROR(load(bytes_shaped("(1,)", "ab")), "holds more than");
  EXPECT_ERROR(load(bytes_shaped("(1,)").substr(0, 20)), "inside its header");
}

TEST_F(NumPyFiles, RefusesADamagedArchiveAndABomb) {
  EXPECT_EQ(io::load_npz(with_b_listed(kFlags, uint16_t{0})).size(), 2);
  EXPECT_ERROR(io::load_npz(with_b_listed(kFlags, uint16_t{1})), "'b.npy'", "encrypted");
  EXPECT_ERROR(io::load_npz(with_b_listed(kMethod, uint16_t{14})), "method 14");
  EXPECT_ERROR(io::load_npz(with_b_listed(kCrc, uint32_t{0})), "checksum");
  EXPECT_ERROR(io::load_npz(with_b_listed(kCrc, uint32_t{0}, true)), "checksum");
  EXPECT_ERROR(io::load_npz(with_b_listed(kOffset, uint64_t{0})), "overlaps");
  EXPECT_ERROR(io::load_npz(with_b_listed(kPackedSize, UINT64_MAX)), "overlaps");
  EXPECT_ERROR(io::load_npz(with_b_listed(kPackedSize, uint64_t{9}, true)), "cut off");
  EXPECT_ERROR(io::load_npz(with_b_listed(kSize, uint64_t{9})), "two sizes");
  EXPECT_ERROR(io::load_npz(with_b_listed(kSize, uint64_t{1} << 40, true)), "the limit is 1 GiB");
  const std::string whole = read(kept("zip64.npz"));
  for (size_t size = 4; size < whole.size(); size += 97)
    EXPECT_ERROR(io::load_npz(write(whole.substr(0, size))), "cut off");
}

TEST_F(NumPyFiles, ASaveThatFailsLeavesTheOldFile) {
  const Tensor x = Tensor::ones({2});
  io::save_npy(path(), x);
  EXPECT_ERROR(io::save_npy(path(), x.to(DType::bf16)), "save_npy", "bf16", "to(DType::f32)");
  EXPECT_ERROR(io::save_npz(path(), {{"a", x}, {"b", Tensor()}}), "'b' is undefined");
  for (const std::string& name : {std::string("\xFF"), std::string(1, 0), std::string(70'000, 'x')})
    EXPECT_ERROR(io::save_npz(path(), {{"a", x}, {name, x}}), "must be UTF-8");
  EXPECT_TRUE(same_bits(io::load_npy(path()), x));
}

}  // namespace
}  // namespace reel::test
