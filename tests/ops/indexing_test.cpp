// Edge cases and errors of subscripts, scatters and searches.

#include <algorithm>

#include "support/support.h"

namespace reel::test {
namespace {

Tensor mask_of(const Values& flags) { return tensor(flags, DType::boolean); }

TEST(Subscripts, PlaceTheTensorsAxesAsNumPyDoes) {
  const Tensor x = iota({2, 3, 4, 5});
  const Tensor six = ids({0, 1, 0, 1, 0, 1});
  EXPECT_EQ(x.index({Slice{}, six, six}).shape(), Shape({2, 6, 5}));
  EXPECT_EQ(x.index({Slice{}, six, Slice{}, six}).shape(), Shape({6, 2, 4}));
  EXPECT_EQ(x.index({Slice{}, six, newaxis, six}).shape(), Shape({6, 2, 1, 5}));
  EXPECT_EQ(x.index({Slice{}, six, ellipsis, six, Slice{}}).shape(), Shape({6, 2, 5}));
  EXPECT_EQ(x.index({0, Slice{}, six}).shape(), Shape({6, 3, 5}));
  EXPECT_EQ(x.index({Slice{}, 0, six}).shape(), Shape({2, 6, 5}));
}

TEST(Subscripts, TakeBracesAndExtremeNumbers) {
  const Tensor x = iota({3, 2});
  EXPECT_TRUE(near(x.index({}), {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(near(x.index({0}), {0, 1}));
  EXPECT_TRUE(near(x.index({2, 1}), {5}));
  EXPECT_TRUE(near(x.index({{2, 1}}), {4, 5, 2, 3}));
  EXPECT_EQ(x.index({{0}}).shape(), Shape({1, 2}));
  EXPECT_TRUE(near(x.index({Slice{{}, 1}}), {0, 1}));
  EXPECT_TRUE(near(x.index({Slice{INT64_MAX, INT64_MIN, INT64_MIN}}), {4, 5}));
  EXPECT_TRUE(near(x.index({Slice{INT64_MIN, INT64_MAX, INT64_MAX}}), {0, 1}));
  EXPECT_TRUE(near(x.index({mask_of({1, 0, 1}), mask_of({1, 1})}), {0, 5}));
  EXPECT_ERROR(x.index({SIZE_MAX}), "index: ", "out of range");
  static_assert(!std::convertible_to<bool, Subscript> && !std::convertible_to<double, Subscript>);
}

TEST(Subscripts, RefuseWhatDoesNotFit) {
  const Tensor x = iota({3, 2});
  EXPECT_ERROR(x.index({0, 0, 0}), "index: ", "3 axes", "[3, 2]");
  EXPECT_ERROR(x.index({ellipsis, ellipsis}), "index: ", "only one");
  EXPECT_ERROR(x.index({0, -3}), "index: ", "-3", "axis 1");
  EXPECT_ERROR(x.index({Slice{.step = 0}}), "index: ", "step");
  EXPECT_ERROR(x.index({ids({0, -4})}), "index: ", "-4 at position 1", "3 positions");
  EXPECT_ERROR(x.index({ids({0}), ids({INT64_MIN})}), "index: ", "2 positions");
  EXPECT_ERROR(iota({0, 2}).index({ids({0})}), "index: ", "0 positions");
  EXPECT_ERROR(x.index({ids({0, 1, 2}), ids({0, 1})}), "index: ", "[3]", "[2]");
  EXPECT_ERROR(x.index({mask_of({1, 0})}), "index: ", "mask", "[3]");
  EXPECT_ERROR(x.index({tensor({1})}), "index: ", "f32");
  EXPECT_ERROR(x.index({Tensor()}), "index: ", "undefined");

  EXPECT_ERROR(x.index_put({{0, 3}}, 9), "index_put: ", "3 at position 1");
  EXPECT_ERROR(x.index_put({{0, 1}}, iota({3})), "index_put: ", "[3]", "[2, 2]");
  EXPECT_ERROR(x.index_put({0}, iota({2}, DType::f64)), "index_put: ", "dtypes differ");
  EXPECT_TRUE(near(x, {0, 1, 2, 3, 4, 5}));
  EXPECT_ERROR(ids({1}).index_put({0}, 0.5), "index_put: ", "0.5");
  EXPECT_ERROR(iota({1}).expand({3}).index_put({{0}}, 1), "index_put: ");
  EXPECT_ERROR(param({1, 2}).index_put({{0}}, 1), "index_put: ", "leaf");
  EXPECT_ERROR(param({1, 2}).index_put({0}, 1), "index_put: ", "leaf");
}

TEST(Subscripts, WriteThroughViewsAndIntoConstants) {
  const Variable w = param({1, 2, 3});
  const Variable table = Tensor::zeros({2, 3});
  const Variable row = table.index({1});
  row.index_put({{2, 0, 2}}, w);
  table.index_put({Slice{}, 1}, 5);
  EXPECT_TRUE(near(table, {0, 5, 0, 2, 5, 3}));
  EXPECT_TRUE(near(grad(sum(table * iota({2, 3})) + sum(row), w), {0, 4, 6}));
}

TEST(Subscripts, ReadValuesThatTheyOverwrite) {
  const Tensor x = iota({4});
  x.index_put({{1, 2, 3, 0}}, x);
  EXPECT_TRUE(near(x, {3, 0, 1, 2}));
  x.index_put({Slice{1}}, x.index({Slice{{}, -1}}));
  EXPECT_TRUE(near(x, {3, 3, 0, 1}));
  x.index_put({{0, 0, 1}}, x.index({0}), true);
  EXPECT_TRUE(near(x, {9, 6, 0, 1}));
  const Tensor positions = ids({2, 0, 1});
  positions.index_put({positions}, ids({7, 8, 9}).reshape({1, 1, 3}));
  EXPECT_TRUE(near(positions, {8, 9, 7}));
}

TEST(Subscripts, KeepTheirPositionsForBackward) {
  const Variable x = param({1, 2, 3});
  const Tensor positions = ids({2, 2});
  const Variable y = sum(x.index({positions})) + sum(bincount(ids({0, 1, 1}), x));
  positions.fill(0);
  EXPECT_TRUE(near(grad(y, x), {1, 1, 3}));
}

TEST(Subscripts, SumHalvesInF32AndBooleansAsOr) {
  const Tensor many = Tensor::zeros({1000}, DType::i64);
  const Tensor x = Tensor::zeros({2}, DType::bf16);
  EXPECT_TRUE(near(index_add(x, 0, many, Tensor::ones({1000}, DType::bf16)), {1000, 0}, 0));
  x.index_put({many}, 1, true);
  EXPECT_TRUE(near(x, {1000, 0}, 0));
  const Tensor flags = mask_of({0, 0, 0});
  flags.index_put({many.slice(0, 0, 256)}, true, true);
  flags.index_put({-1}, true, true);
  EXPECT_TRUE(near(flags, {1, 0, 1}));
}

TEST(Subscripts, MixDtypesUnderAutocast) {
  const Autocast autocast(DType::bf16);
  const Variable values = param({1, 2}, DType::bf16);
  const Variable x = Tensor::zeros({3});
  x.index_put({{2, 0}}, values);
  const Variable y =
      masked_scatter(index_add(x, 0, ids({1, 1}), values), mask_of({1, 0, 0}), values);
  EXPECT_EQ(y.dtype(), DType::f32);
  EXPECT_TRUE(near(y, {1, 3, 1}));
  EXPECT_TRUE(near(grad(sum(y), values), {3, 1}));
}

TEST(Subscripts, WriteLargeTensorsInOrderOnAnyThreadCount) {
  SKIP_ON_A_GPU();
  for (const auto& [count, width] :
       {std::pair<int64_t, int64_t>(70000, 1), {3000, 40}, {70, 2100}}) {
    Generator generator(3);
    const Tensor rows = cast(generator.rand({count}) * 50, DType::i64);
    const Variable values = parameter(generator.randn({count, width}));
    expect_same_on_any_thread_count([&] {
      const Variable x = Tensor::zeros({50, width});
      x.index_put({rows}, values);
      const Variable y = index_add(x, 0, rows, values).index({rows});
      return Variables{y, grad(sum(y * y), values), nonzero(y > 0)};
    });
    const Tensor x = Tensor::zeros({50, width});
    x.index_put({rows}, values.value());
    Values expected(x.numel());
    const Values all = values_of(values);
    const Ids listed = rows.to_vector<int64_t>();
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(all.begin() + i * width, width, expected.begin() + listed[i] * width);
    EXPECT_TRUE(near(x, expected, 0));
  }
}

TEST(Scatters, LetTheLastValueWinAndAloneGetAGradient) {
  const Variable x = param({1, 2, 3, 4});
  const Variable source = param({5, 6, 7, 8});
  const Tensor spots = ids({1, 0, 1, 1}).reshape({2, 2});
  const auto scattered = [&](const Variables& inputs) {
    return scatter(reshape(inputs[0], {2, 2}), 0, spots, reshape(inputs[1], {2, 2}));
  };
  const Variable y = scattered({x, source});
  EXPECT_TRUE(near(y, {1, 6, 7, 8}));
  const Variables gradients = grad({y}, {x, source}, {.seeds = {iota({2, 2}) + 1}});
  EXPECT_TRUE(near(gradients[0], {1, 0, 0, 0}));
  EXPECT_TRUE(near(gradients[1], {0, 2, 3, 4}));
  EXPECT_EQ(gradcheck(scattered, {param({1, 2, 3, 4}, DType::f64), param({5, 6, 7, 8}, DType::f64)},
                      {.order = 2})
                .failure,
            "");
}

TEST(Scatters, DifferentiateProductsAtZeros) {
  const Tensor spots = ids({0, 0, 1, 1, 2, 2, 2, 3});
  for (const bool include_self : {true, false}) {
    const auto product = [&](const Variables& x) {
      return scatter_reduce(x[0], 0, spots, x[1], ScatterMode::prod, include_self);
    };
    const Variables inputs{param({2, 3, 2, 0, 0}, DType::f64),
                           param({0, 3, 0, 0, 0, 0, 0, 5}, DType::f64)};
    EXPECT_EQ(gradcheck(product, inputs, {.order = 2}).failure, "");
  }
}

TEST(Scatters, ReduceIntegersNaNAndInfinities) {
  const Tensor spots = ids({0, 0, 1});
  const auto reduced = [&](ScatterMode mode, bool include_self) {
    return scatter_reduce(tensor({2, 2, 2}, DType::i8), 0, spots, tensor({-4, 1, 5}, DType::i8),
                          mode, include_self);
  };
  EXPECT_EQ(reduced(ScatterMode::sum, true).dtype(), DType::i8);
  EXPECT_TRUE(near(reduced(ScatterMode::prod, true), {-8, 10, 2}));
  EXPECT_TRUE(near(reduced(ScatterMode::mean, false), {-2, 5, 2}));
  EXPECT_TRUE(near(reduced(ScatterMode::max, false), {1, 5, 2}));
  EXPECT_TRUE(near(reduced(ScatterMode::min, true), {-4, 2, 2}));

  const Variable x = param({1, -kInf});
  const Variable source = param({kNaN, 9, -kInf});
  const Variable y = scatter_reduce(x, 0, spots, source, ScatterMode::max, false);
  EXPECT_TRUE(near(y, {kNaN, -kInf}));
  const Variables gradients = grad({sum(y)}, {x, source});
  EXPECT_TRUE(near(gradients[0], {0, 0}));
  EXPECT_TRUE(near(gradients[1], {1, 0, 1}));
}

TEST(Scatters, TakeSingleNumbersAndNothing) {
  const Tensor one = Tensor::ones({});
  const Tensor first = Tensor::zeros({}, DType::i32);
  EXPECT_EQ(scatter(one, 0, first, 4).shape(), Shape());
  EXPECT_TRUE(near(index_add(one, -1, first, one), {2}));
  EXPECT_EQ(masked_scatter(one, one > 0, iota({2})).shape(), Shape());
  EXPECT_EQ(masked_select(one, one > 0).shape(), Shape({1}));
  EXPECT_TRUE(
      near(scatter_reduce(iota({2}), 0, ids({}), iota({0}), ScatterMode::mean, false), {0, 1}));
}

TEST(Scatters, RefuseWhatDoesNotFit) {
  const Tensor x = iota({3});
  EXPECT_ERROR(scatter(x, 0, ids({-1}), 0), "scatter: ", "-1");
  EXPECT_ERROR(scatter(x, 0, ids({0, 1}), iota({1})), "scatter: ", "the source [1]");
  EXPECT_ERROR(index_add(x, 0, ids({0, 1}), x), "index_add: ", "[3]", "[2]");
  EXPECT_ERROR(masked_scatter(x, x > 0, iota({1})), "masked_scatter: ", "at least 2");
  EXPECT_ERROR(masked_select(x, x), "masked_select: ", "boolean");
}

TEST(Searches, ListNonzeroElements) {
  const Tensor found =
      nonzero(strided_copy(tensor({0, kNaN, -0.0, 1e-40, 0, -2}, {1, 2, 3}, DType::f64)));
  EXPECT_EQ(found.shape(), Shape({3, 3}));
  EXPECT_TRUE(near(found, {0, 0, 1, 0, 1, 0, 0, 1, 2}));
  EXPECT_EQ(nonzero(Tensor::ones({})).shape(), Shape({1, 0}));
  EXPECT_EQ(nonzero(Tensor::zeros({2, 2})).shape(), Shape({0, 2}));
  EXPECT_EQ(nonzero(Tensor::zeros({0})).shape(), Shape({0, 1}));

  std::vector<bool> flags(size_t{3} * 41 * 37);
  Values expected;
  for (int i = 0; i < std::ssize(flags); i += 1 + i % 50) {
    flags[i] = true;
    for (const int coordinate : {i / 37 / 41, i / 37 % 41, i % 37}) expected.push_back(coordinate);
  }
  EXPECT_TRUE(near(nonzero(Tensor::from(flags, {3, 41, 37})), expected));
}

TEST(Searches, BisectAsTheStandardLibraryDoes) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::i16}) {
    for (const int64_t length : {0, 1, 2, 7, 16}) {
      Generator generator(length);
      const Tensor sorted =
          sort(cast(cast(generator.rand({3, length}) * 9, DType::i64), dtype)).values;
      const Tensor values = cast(cast(generator.rand({3, 21}) * 13 - 2, DType::i64), dtype);
      const Values rows = values_of(sorted);
      Values left;
      Values right;
      for (const double value : values_of(values)) {
        const auto row = rows.begin() + std::ssize(left) / 21 * length;
        left.push_back(static_cast<double>(std::lower_bound(row, row + length, value) - row));
        right.push_back(static_cast<double>(std::upper_bound(row, row + length, value) - row));
      }
      EXPECT_TRUE(near(searchsorted(strided_copy(sorted), values), left));
      EXPECT_TRUE(near(searchsorted(sorted, strided_copy(values), true), right));
    }
  }
  const Tensor sorted = tensor({1, kInf, kNaN});
  EXPECT_TRUE(near(searchsorted(sorted, tensor({kNaN, kInf}, {2, 1})), {2, 1}));
  EXPECT_TRUE(near(searchsorted(sorted, tensor({kNaN, kInf}), true), {3, 2}));
  EXPECT_TRUE(near(searchsorted(ids({INT64_MAX - 1, INT64_MAX}), INT64_MAX), {1}));
  EXPECT_ERROR(searchsorted(iota({2, 3}), iota({3, 3})), "searchsorted: ", "[2, 3]", "[3, 3]");
}

TEST(Searches, FindUniqueValues) {
  for (const auto& [dtype, largest] :
       {std::pair(DType::f16, 9.0), {DType::i8, 9}, {DType::i64, 1e15}, {DType::i64, 1e18}}) {
    const auto [values, inverse, counts] =
        unique(strided_copy(tensor({3, -2, largest, 3, 0, 3}, {2, 3}, dtype)));
    EXPECT_EQ(values.dtype(), dtype);
    EXPECT_EQ(inverse.shape(), Shape({2, 3}));
    EXPECT_TRUE(near(values, {-2, 0, 3, largest}));
    EXPECT_TRUE(near(inverse, {2, 0, 3, 2, 1, 2}));
    EXPECT_TRUE(near(counts, {1, 1, 3, 1}));
  }
  EXPECT_TRUE(near(unique(tensor({kNaN, 0, -0.0, kNaN})).counts, {2, 1, 1}));
  EXPECT_TRUE(near(unique(ids({INT64_MAX, INT64_MIN})).inverse, {1, 0}));
  EXPECT_TRUE(near(unique(mask_of({1, 0, 1})).counts, {1, 2}));
  EXPECT_TRUE(near(unique(Tensor::ones({})).counts, {1}));
  EXPECT_EQ(unique(iota({2, 0})).inverse.shape(), Shape({2, 0}));
}

TEST(Searches, CountLabels) {
  EXPECT_TRUE(near(bincount(tensor({3, 0, 3}, DType::u8)), {1, 0, 0, 2}));
  EXPECT_TRUE(near(bincount(ids({1}), 3), {0, 1, 0}));
  EXPECT_TRUE(near(bincount(ids({}), 2), {0, 0}));
  EXPECT_ERROR(bincount(ids({2, -1})), "bincount: ", "-1");
  EXPECT_ERROR(bincount(ids({INT64_MAX})), "bincount: ", "2^59");
  EXPECT_ERROR(bincount(ids({0, 1}), iota({3})), "bincount: ", "[3]", "[2]");
}

TEST(Searches, CountInEqualBins) {
  const Tensor x = tensor({-1, 0, 0.5, 1, 2.5, 4, 4.5, kNaN, kInf});
  EXPECT_TRUE(near(histc(x, 4, 0, 4), {2, 1, 1, 1}));
  EXPECT_TRUE(near(histc(x.slice(0, 0, 6), 2), {4, 2}));
  EXPECT_TRUE(near(histc(tensor({7, 7}), 3), {0, 2, 0}));
  EXPECT_TRUE(near(histc(tensor({1e30}), 2), {0, 1}));
  EXPECT_TRUE(near(histc(tensor({-3e38, 1e38, 3e38}), 2), {1, 2}));
  EXPECT_TRUE(near(histc(ids({1, 2, 5}), 2), {2, 1}));
  EXPECT_TRUE(near(histc(iota({0}), 2), {0, 0}));
  EXPECT_TRUE(near(histc(Tensor::ones({1001}, DType::bf16), 1), {1001}, 0));
  EXPECT_ERROR(histc(x), "histc: ", "finite");
  EXPECT_ERROR(histc(x, 4, 1, 0), "histc: ", "[1, 0]");
  EXPECT_ERROR(histc(x, 0, 0, 1), "histc: ", "0 bins");
}

TEST(Index, AllOfAVariableIsAnotherOne) {
  const Variable w = param({1, 2, 3});
  for (Variable whole : {w.index({Slice{0, 8}}), einsum("i->i", {w})}) {
    EXPECT_TRUE(whole.value().shares_storage_with(w.value()));
    whole.set_stop_gradient(true);
    EXPECT_FALSE(w.stop_gradient());
  }
}

}  // namespace
}  // namespace reel::test
