#include "support/support.h"

namespace reel::test {
namespace {

// Small whole numbers: every order of summation gives the same, exact result.
Tensor whole_numbers(Generator& generator, const Shape& shape, DType dtype) {
  return (generator.rand(shape) * 9 - 4.5).value().to(DType::i32).to(dtype);
}

Values multiply_slowly(const Tensor& x, const Tensor& y, const Tensor& bias) {
  const Values a = values_of(x);
  const Values b = values_of(y);
  const int64_t k = x.shape()[1];
  const int64_t n = y.shape()[1];
  Values c = values_of(bias.expand({x.shape()[0], n}));
  for (int64_t i = 0; i < x.shape()[0]; ++i) {
    for (int64_t step = 0; step < k; ++step) {
      for (int64_t j = 0; j < n; ++j) c[i * n + j] += a[i * k + step] * b[step * n + j];
    }
  }
  return c;
}

// Row-major, column-major, and column-major with gaps.
std::vector<Tensor> layouts_of(const Tensor& x) {
  return {x, x.transpose(0, 1).clone().transpose(0, 1), strided_copy(x)};
}

void expect_exact_products(int64_t m, int64_t n, int64_t k, DType dtype) {
  SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << " " << to_string(dtype));
  Generator generator(m * n + k);
  const Tensor left = whole_numbers(generator, {m, k}, dtype);
  const Tensor right = whole_numbers(generator, {k, n}, dtype);
  const Tensor bias = whole_numbers(generator, {n}, dtype);
  const Values plain = multiply_slowly(left, right, Tensor::zeros({n}));
  const Values biased = multiply_slowly(left, right, bias);
  for_each_instruction_set([&] {
    for (const Tensor& a : layouts_of(left)) {
      for (const Tensor& b : layouts_of(right)) {
        EXPECT_TRUE(near(matmul(a, b), plain, 0));
        EXPECT_TRUE(near(linear(a, b.transpose(0, 1), bias), biased, 0));
      }
    }
  });
}

TEST(Matmul, IsExactAtEveryEdgeOfATile) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const int64_t m : {1, 2, 3, 4, 5, 6, 7, 13}) {
      for (const int64_t n : {1, 3, 4, 9, 16, 31, 32, 35}) {
        for (const int64_t k : {1, 7, 16, 41}) expect_exact_products(m, n, k, dtype);
      }
    }
  }
}

TEST(Matmul, IsExactAcrossCacheBlocks) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    expect_exact_products(70, 9, 1100, dtype);
    expect_exact_products(7, 300, 260, dtype);
    expect_exact_products(300, 1, 70, dtype);
  }
}

// The reference is (a b) v = a (b v), which is exact here and costs far less than a slow product.
TEST(Matmul, IsExactOnProductsLargeEnoughForTheLibrary) {
  Generator generator(5);
  for (const auto& [m, n, dtype] :
       {std::tuple{1030, 513, DType::f32}, std::tuple{512, 530, DType::f64}}) {
    const Tensor left = whole_numbers(generator, {m, 515}, dtype);
    const Tensor right = whole_numbers(generator, {515, n}, dtype);
    const Tensor bias = whole_numbers(generator, {n}, dtype);
    const Tensor probe = (iota({n, 1}, DType::f64) + 1).value();
    const Tensor zero = Tensor::zeros({1});
    const Values expected =
        multiply_slowly(left, tensor(multiply_slowly(right, probe, zero), {515, 1}, DType::f64),
                        tensor(multiply_slowly(bias.reshape({1, n}), probe, zero), DType::f64));
    const std::vector<Tensor> a = layouts_of(left);
    const std::vector<Tensor> b = layouts_of(right);
    for_each_instruction_set([&] {
      for (size_t i = 0; i < a.size(); ++i) {
        const Variable product = linear(a[i], b[(i + 1) % b.size()].transpose(0, 1), bias);
        EXPECT_EQ(multiply_slowly(product.value(), probe, zero), expected);
      }
    });
  }
}

TEST(Matmul, TakesBroadcastViews) {
  const Tensor a = tensor({1, 2, 3}, {3, 1}).expand({3, 20});
  const Tensor b = tensor({1, 10}).expand({20, 2});
  EXPECT_TRUE(near(matmul(a, b), {20, 200, 40, 400, 60, 600}, 0));
}

TEST(Matmul, ASharedOperandsGradientTakesNoMemoryForEachMemberOfTheBatch) {
  if (!detail::memory_is_reused()) GTEST_SKIP() << "it reads the peak from the cache, which is off";
  const Variable w = parameter(Tensor::ones({1, 128, 128}));
  const Tensor x = Tensor::ones({256, 128, 1});
  empty_cache();
  sum(matmul(w, x)).backward();
  sum(matmul(x.transpose(1, 2), w)).backward();
  EXPECT_LT(memory_stats().cached_bytes, 4 << 20);  // 256 copies would be 16 MiB.
  EXPECT_TRUE(near(w.grad(), Values(size_t{128} * 128, 512), 0));
}

TEST(Linear, SumsAWeightsGradientOverSingleSamplesAsALeftFold) {
  SKIP_ON_A_GPU();
  for_each_instruction_set([] {
    for (const Accumulator accumulator : {Accumulator::eager, Accumulator::sorted}) {
      Generator generator(1);
      const Variable weight = parameter(generator.randn({43, 37}));
      Variables roots;
      Variables seeds;
      Variables terms;
      for (int step = 0; step < 45; ++step) {
        const Variable x = generator.randn({1, 37});
        const bool is_other_use = step == 3 || step == 4 || step == 41;
        roots.push_back(is_other_use ? weight * 2 : linear(x, weight));
        seeds.emplace_back(generator.randn(roots.back().shape()));
        terms.push_back(is_other_use ? seeds.back() * 2 : transpose(seeds.back(), 0, 1) * x);
      }
      backward(roots, seeds, {.accumulator = accumulator});
      Variable expected = terms.back();
      for (int step = 43; step >= 0; --step) expected = expected + terms[step];
      EXPECT_TRUE(same_bits(weight.grad(), expected));
    }
  });
}

TEST(Matmul, KeepsNaNInItsOwnRowAndColumn) {
  for_each_instruction_set([] {
    const Tensor a = Tensor::ones({2, 17});
    a.slice(0, 0, 1).slice(1, 16, 17).fill(kInf);
    for (const Tensor& b : layouts_of(Tensor::zeros({17, 2}))) {
      EXPECT_TRUE(near(matmul(a, b), {kNaN, kNaN, 0, 0}));
    }
  });
}

TEST(Matmul, SameBitsOnAnyThreadCount) {
  const Tensor wide = Tensor::randn({100, 700});
  const Tensor square = Tensor::randn({700, 530});
  const Tensor batch = Tensor::randn({9, 110, 110});
  expect_same_on_any_thread_count([&] {
    return Variables{matmul(wide, square), linear(wide, wide), matmul(wide.transpose(0, 1), wide),
                     matmul(square.transpose(0, 1), square), matmul(batch, batch)};
  });
}

TEST(Matmul, ExplainsShapesThatDoNotFit) {
  const Tensor x = Tensor::ones({64, 784});
  EXPECT_ERROR(matmul(x, Tensor::ones({256, 10})),
               "matmul: inner sizes differ: [64, 784] x [256, 10]");
  EXPECT_ERROR(matmul(Tensor::ones({2, 1, 1}), Tensor::ones({3, 1, 1})), "matmul", "batch",
               "[2, 1, 1]", "[3, 1, 1]");
  EXPECT_ERROR(matmul(Tensor::ones({}), x), "matmul", "[]");
  EXPECT_ERROR(matmul(x, Tensor::ones({784}, DType::f64)), "matmul", "f32", "f64");
  EXPECT_ERROR(linear(x, Tensor::ones({784, 10})), "linear", "[64, 784]", "[784, 10]", "[out, in]");
  EXPECT_ERROR(linear(x, Tensor::ones({10, 784}), Tensor::ones({9})), "linear", "bias [9]");
}

}  // namespace
}  // namespace reel::test
