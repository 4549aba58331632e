#include <array>
#include <map>

#include "support/support.h"

namespace reel::test {
namespace {

// The sums that a merge must give: for each id, a left fold in f32.
std::map<int64_t, std::vector<float>> folded_by_id(const std::vector<SelectedRows>& parts) {
  std::map<int64_t, std::vector<float>> sums;
  for (const SelectedRows& part : parts) {
    const std::vector<float> values = part.values().to_vector<float>();
    const float* row = values.data();
    const int64_t width = part.shape()[1];
    for (const int64_t id : part.rows().to_vector<int64_t>()) {
      std::vector<float>& sum = sums.try_emplace(id, width).first->second;
      for (float& each : sum) each += *row++;
    }
  }
  return sums;
}

// A high power crowds the ids near 0.
SelectedRows random_rows(Generator& generator, int64_t height, int64_t count, int64_t width,
                         double power) {
  const Variable places = pow(generator.rand({count}, DType::f64), power);
  return {height, (places * static_cast<double>(height)).value().to(DType::i64),
          generator.randn({count, width})};
}

TEST(SelectedRows, StandsForATensorInWhichRepeatsAddUp) {
  const SelectedRows rows(4, tensor({3, 1, 3}, DType::i32), iota({3, 2}));
  EXPECT_EQ(rows.shape(), (Shape{4, 2}));
  EXPECT_FALSE(rows.is_merged());
  EXPECT_TRUE(near(rows.to_dense(), {0, 0, 2, 3, 0, 0, 4, 6}));
  EXPECT_TRUE(has_rows(rows.merged(), {1, 3}, {2, 3, 4, 6}));
  EXPECT_TRUE(near(take_rows(rows, ids({3, 0, 1})), {4, 6, 0, 0, 2, 3}));
  EXPECT_TRUE(near(rows.values(), {0, 1, 2, 3, 4, 5}));
  EXPECT_NE(to_string(rows).find("[4, 2]"), std::string::npos);
}

TEST(SelectedRows, MayHaveNoRowsNoColumnsOrAHugeHeight) {
  EXPECT_TRUE(near(column_rows(2, {}, {}).merged().to_dense(), {0, 0}));
  EXPECT_TRUE(
      has_rows(SelectedRows(3, ids({2, 2, 0}), Tensor::zeros({3, 0})).merged(), {0, 2}, {}));
  constexpr int64_t kFar = int64_t{1} << 50;
  EXPECT_TRUE(
      has_rows(column_rows(kFar + 1, {kFar, 5, kFar}, {1, 2, 3}).merged(), {5, kFar}, {2, 4}));
}

TEST(SelectedRows, KeepsItsOwnIds) {
  const Tensor given = ids({0, 1});
  const SelectedRows rows(2, given, tensor({1, 2}));
  given.fill(99);
  EXPECT_TRUE(near(rows.to_dense(), {1, 2}));
  EXPECT_ERROR(rows.rows().fill(99), "ids of selected rows");
}

TEST(SelectedRows, RefusesWhatDoesNotFit) {
  EXPECT_ERROR(column_rows(3, {0, 3}, {1, 2}), "id 3 at position 1", "3 rows");
  EXPECT_ERROR(column_rows(3, {-1}, {1}), "id -1");
  EXPECT_ERROR(column_rows(-1, {}, {}), "height -1");
  EXPECT_ERROR(column_rows(3, {0}, {1, 2}), "1 ids", "[2, 1]");
  EXPECT_ERROR(column_rows(3, {0}, {1}, DType::i32), "i32");
  EXPECT_ERROR(SelectedRows(3, tensor({0}), tensor({1})), "integer", "f32");
  EXPECT_ERROR(SelectedRows().height(), "undefined");
  EXPECT_ERROR(merge_rows({}), "no parts");
  EXPECT_ERROR(merge_rows(std::array{column_rows(3, {0}, {1}), column_rows(4, {0}, {1})}), "[4, 1]",
               "[3, 1]");
}

TEST(MergeRows, GivesTheBitsOfALeftFoldForEachId) {
  Generator generator(1);
  for (const int64_t height : {1, 7, 5000, 1 << 30}) {
    for (const int64_t width : {1, 19, 2100}) {
      const int64_t count = width > 100 ? 20 : 700;
      const std::vector parts{random_rows(generator, height, count, width, 1),
                              random_rows(generator, height, 0, width, 1),
                              random_rows(generator, height, count, width, 30)};
      Ids unique;
      Values sums;
      for (const auto& [id, sum] : folded_by_id(parts)) {
        unique.push_back(id);
        sums.insert(sums.end(), sum.begin(), sum.end());
      }
      for_each_instruction_set([&] {
        const SelectedRows merged = merge_rows(parts);
        EXPECT_EQ(merged.rows().to_vector<int64_t>(), unique);
        EXPECT_TRUE(near(merged.values(), sums, 0));
      });
    }
  }
}

TEST(MergeRows, SameBitsOnAnyThreadCountEvenIfOneIdDominates) {
  Generator generator(2);
  for (const double power : {1.0, 20.0, 1e9}) {
    const SelectedRows rows = random_rows(generator, 100'000, 40'000, 70, power);
    expect_same_on_any_thread_count([&]() -> Variables {
      const SelectedRows merged = rows.merged();
      return {merged.rows(), merged.values()};
    });
  }
}

TEST(MergeRows, RoundsHalfPrecisionOnce) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const SelectedRows merged = column_rows(2, Ids(4096, 1), Values(4096, 1), dtype).merged();
    EXPECT_EQ(merged.dtype(), dtype);
    EXPECT_TRUE(has_rows(merged, {1}, {4096}));
  }
}

TEST(AddRows, AddsInPlaceOrIntoACopyOnAnyStridesAndDtype) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const SelectedRows rows(3, ids({2, 0, 2}), strided_copy(iota({3, 2}, dtype)));
    for (const Tensor& dense : {iota({3, 2}, dtype), strided_copy(iota({3, 2}, dtype))}) {
      EXPECT_TRUE(near(add_rows(dense, rows), {2, 4, 2, 3, 8, 11}));
      EXPECT_TRUE(near(dense, {0, 1, 2, 3, 4, 5}));
      const uint64_t version = dense.version();
      add_rows_into(dense, rows);
      EXPECT_TRUE(near(dense, {2, 4, 2, 3, 8, 11}));
      EXPECT_GT(dense.version(), version);
    }
  }
}

TEST(AddRows, MayReadTheTensorThatItWrites) {
  const Tensor dense = tensor({1, 2, 3});
  add_rows_into(dense, SelectedRows(3, ids({1, 2}), dense.slice(0, 0, 2)));
  EXPECT_TRUE(near(dense, {1, 3, 5}));
  EXPECT_ERROR(add_rows_into(dense, column_rows(3, {0}, {1})), "add_rows_into", "[3]", "[3, 1]");
}

TEST(DenseSum, GivesTheBitsOfALeftFoldForAnyNumberOfTerms) {
  Generator generator(3);
  for (const int64_t length : {0, 5, 4099}) {
    std::vector<Tensor> terms;
    Variable fold = Tensor::zeros({length});
    for (int count = 1; count <= 20; ++count) {
      const Tensor term = generator.randn({length});
      terms.push_back(count % 3 == 0 ? strided_copy(term) : term);
      fold = fold + term;
      for_each_instruction_set([&] { EXPECT_TRUE(same_bits(dense_sum(terms), fold)); });
    }
  }
  EXPECT_ERROR(dense_sum({}), "no terms");
}

}  // namespace
}  // namespace reel::test
