#include "support/layouts.h"

namespace reel::test {
namespace {

// As the positions that it picks. The axis has 4.
struct PaddedLine {
  PadMode mode;
  int64_t before, after;
  Ids sources;
};

TEST(Borders, AreCopiesOfTheRightElementsInAnyOrderAndDType) {
  using enum PadMode;
  const std::vector<PaddedLine> lines{
      {reflect, 3, 2, {3, 2, 1, 0, 1, 2, 3, 2, 1}},  {reflect, -3, 3, {3, 2, 1, 0}},
      {replicate, 2, 1, {0, 0, 0, 1, 2, 3, 3}},      {replicate, 2, -4, {0, 0}},
      {circular, 4, 1, {0, 1, 2, 3, 0, 1, 2, 3, 0}}, {circular, -1, 2, {1, 2, 3, 1, 2}}};
  const Tensor numbers = (Generator(1).rand({2, 4, 4}) * 50).value().to(DType::i32);
  for (const PaddedLine& line : lines) {
    const auto padded = [&](const Variables& x) {
      return pad(x[0], {line.before, line.after, line.before, line.after}, {.mode = line.mode});
    };
    const auto picked = [&](const Variables& x) {
      return index_select(index_select(x[0], 1, ids(line.sources)), 2, ids(line.sources));
    };
    for (const std::vector<int>& order : {std::vector{0, 1, 2}, {2, 1, 0}, {1, 0, 2}}) {
      for (const DType dtype : {DType::u8, DType::bf16, DType::i64}) {
        const Tensor x = stored_in(order, numbers.to(dtype));
        EXPECT_TRUE(same_bits(padded({x}), picked({x})));
      }
      const Tensor x = stored_in(order, numbers.to(DType::f64));
      EXPECT_TRUE(same_bits(with_gradients_of(padded, {x})[1], with_gradients_of(picked, {x})[1]));
    }
  }
}

TEST(Borders, OfWideRowsIgnoreTheThreadCount) {
  SKIP_ON_A_GPU();
  const Tensor x = Generator(2).randn({3, 101, 300}, DType::bf16);
  EXPECT_TRUE(same_bits(roll(x, 7, 1), concat({x.slice(1, -7, 101), x.slice(1, 0, -7)}, 1)));
  for (const std::vector<int64_t>& widths : {std::vector<int64_t>{2, 3, 4, 5}, {0, 0, 4, 5}}) {
    expect_same_on_any_thread_count([&] {
      return with_gradients_of(
          [&](const Variables& v) { return pad(v[0], widths, {.mode = PadMode::reflect}); }, {x});
    });
  }
}

}  // namespace
}  // namespace reel::test
