// Factorizations of matrices that are large enough to be cut into blocks, or are hard, held to the
// equations that define them.

#include <cmath>
#include <numbers>

#include "support/support.h"

namespace reel::test {
namespace {

Variable matrix_transpose(const Variable& x) { return transpose(x, -1, -2); }
Variable unit_matrix(int64_t n) { return one_hot(arange(n), n).to(DType::f64); }
Variable random_matrices(const Shape& shape) {
  return Generator(shape.numel()).randn(shape, DType::f64);
}

// The simulator is slow, and has no blocks.
int64_t order_for_blocks(int64_t n) { return current_device().is_cpu() ? n : n / 10 + 2; }

testing::AssertionResult is_same_matrix(const Variable& actual, const Variable& expected,
                                        double tolerance = 1e-12) {
  const Variable wanted = expand(expected, actual.shape());
  return near(actual, values_of(wanted), 0, tolerance * max(abs(wanted)).item());
}

void expect_orthonormal_columns(const Variable& q) {
  EXPECT_TRUE(is_same_matrix(matmul(matrix_transpose(q), q), unit_matrix(q.shape()[-1])));
}

void expect_qr_and_svd(const Variable& x) {
  SCOPED_TRACE(to_string(x.shape()));
  const auto [q, r] = qr(x);
  expect_orthonormal_columns(q);
  EXPECT_TRUE(is_same_matrix(matmul(q, triu(r)), x));
  EXPECT_TRUE(is_same_matrix(r, triu(r), 0));

  const auto [u, s, vh] = svd(x);
  expect_orthonormal_columns(u);
  expect_orthonormal_columns(matrix_transpose(vh));
  EXPECT_TRUE(is_same_matrix(matmul(u * unsqueeze(s, -2), vh), x));
  EXPECT_TRUE(is_same_matrix(s, sort(abs(s), -1, true).values, 0));
  EXPECT_TRUE(is_same_matrix(svdvals(x), s));
  EXPECT_TRUE(all(max(u, {-2}) >= -0.999 * min(u, {-2})).item<bool>());
}

void expect_eigenpairs(const Variable& any) {
  SCOPED_TRACE(to_string(any.shape()));
  const Variable x = any + matrix_transpose(any);
  const auto [values, vectors] = eigh(x);
  expect_orthonormal_columns(vectors);
  EXPECT_TRUE(
      is_same_matrix(matmul(vectors * unsqueeze(values, -2), matrix_transpose(vectors)), x));
  EXPECT_TRUE(is_same_matrix(values, sort(values).values, 0));
  EXPECT_TRUE(is_same_matrix(eigvalsh(x), values));
}

TEST(Decompositions, RebuildRandomMatrices) {
  const int64_t n = order_for_blocks(61);
  for_each_instruction_set([&] {
    for (const Shape& shape : {Shape{n, n}, {2, n + 9, 14}, {13, n}, {5, 1}, {1, 5}})
      expect_qr_and_svd(random_matrices(shape));
    for (const Shape& shape : {Shape{n, n}, {3, 14, 14}, {1, 1}})
      expect_eigenpairs(random_matrices(shape));
  });
}

TEST(Decompositions, RebuildAMatrixThatThreadsShare) {
  SKIP_ON_A_GPU();
  const Variable x = random_matrices({190, 190});
  expect_qr_and_svd(x);
  expect_eigenpairs(x);
  expect_same_on_any_thread_count([&] { return Variables{svd(x).vh, eigh(x).eigenvectors}; });
}

TEST(Decompositions, RebuildMatricesOfLowRankAndAnyScale) {
  const int64_t n = order_for_blocks(30);
  const Variable thin = random_matrices({n, 2});
  const Variable full = random_matrices({n, n});
  const Variable grades = exp(-25 * Variable(iota({n}, DType::f64)));
  for (const Variable& x : {0 * full, 0 * full + 1, unit_matrix(n), flip(unit_matrix(n), {0}),
                            matmul(thin, matrix_transpose(thin)), qr(full).q, full * grades,
                            full * 1e300, full * 1e-300}) {
    expect_qr_and_svd(x);
    expect_eigenpairs(x);
  }
}

TEST(Decompositions, KeepTheDigitsOfASmallColumn) {
  const Qr found = qr(tensor({0, 3e-200, 0, 4e-200, 1, 0}, {3, 2}, DType::f64));
  EXPECT_TRUE(near(abs(found.r), {1, 0, 0, 5e-200}, 1e-15, 1e-215));
}

TEST(Decompositions, MakeTheFirstOfEqualElementsPositive) {
  const double half = std::numbers::sqrt2 / 2;
  const Variable x = tensor({2, -1, -1, 2}, {2, 2});
  EXPECT_TRUE(near(eigh(x).eigenvalues, {1, 3}));
  EXPECT_TRUE(near(eigh(x).eigenvectors, {half, half, half, -half}));
  EXPECT_TRUE(near(svd(-x).u, {half, half, -half, half}));
  EXPECT_TRUE(near(svd(-x).vh, {-half, half, -half, -half}));
}

TEST(Decompositions, GiveNaNForJustTheMatricesThatAreNotFinite) {
  const Variable x = tensor({1, 0, kNaN, 1, 2, 0, 0, 1, 1, 0, 0, -kInf}, {3, 2, 2});
  const auto between_nan = [](Values middle) {
    const size_t count = middle.size();
    middle.insert(middle.begin(), count, kNaN);
    middle.insert(middle.end(), count, kNaN);
    return middle;
  };
  for (const Variable& vectors : {qr(x).q, svd(x).u, svd(x).vh})
    EXPECT_TRUE(near(vectors, between_nan({1, 0, 0, 1})));
  EXPECT_TRUE(near(qr(x).r, between_nan({2, 0, 0, 1})));
  EXPECT_TRUE(near(eigh(x).eigenvectors, between_nan({0, 1, 1, 0})));
  EXPECT_TRUE(near(eigvalsh(x), between_nan({1, 2})));
  EXPECT_TRUE(near(svdvals(x), between_nan({2, 1})));
}

TEST(Decompositions, ReadOnlyTheirTriangle) {
  const Variable lower = tensor({2, kNaN, 1, 2}, {2, 2});
  const Variable b = tensor({2, 5}, {2, 1});
  EXPECT_TRUE(near(eigvalsh(lower), {1, 3}));
  EXPECT_TRUE(near(eigh(matrix_transpose(lower), Triangle::upper).eigenvalues, {1, 3}));
  EXPECT_TRUE(near(solve_triangular(lower, b, Triangle::lower), {1, 2}));
  EXPECT_TRUE(near(solve_triangular(tensor({0, 3, kNaN, kNaN}, {2, 2}), b, Triangle::upper,
                                    {.unitriangular = true}),
                   {-13, 5}));
}

TEST(Decompositions, DifferentiateEqualValues) {
  const Variable x = parameter(tensor({3, 0, 0, 3}, {2, 2}));
  EXPECT_TRUE(near(grad({sum(eigvalsh(x))}, {x})[0], {1, 0, 0, 1}, 1e-6, 1e-7));
  EXPECT_TRUE(near(grad({sum(svd(x).s)}, {x})[0], {1, 0, 0, 1}, 1e-6, 1e-7));
}

// Its eigenvalues are 1 -+ 2^-10, which bf16 rounds to one number.
TEST(Decompositions, DifferentiateHalvesByTheirUnroundedValues) {
  const Variable x = parameter(tensor({1, 0x1p-10, 0x1p-10, 1}, {2, 2}, DType::bf16));
  const Variable first = select(flatten(eigh(x).eigenvectors), 0, 0);
  const double slope = 128 * std::numbers::sqrt2;
  EXPECT_TRUE(near(grad({first}, {x})[0], {-slope, 0, 0, slope}, 0.01, 0.01));
  const Autocast scope(DType::bf16);
  EXPECT_EQ(svd(x).u.dtype(), DType::f32);
  EXPECT_TRUE(near(grad({sum(svdvals(x))}, {x})[0], {1, 0, 0, 1}, 1e-6, 1e-6));
}

TEST(Decompositions, GiveEmptyFactorsOfEmptyMatrices) {
  const auto [u, s, vh] = svd(Tensor::ones({2, 3, 0}));
  EXPECT_EQ(u.shape(), Shape({2, 3, 0}));
  EXPECT_EQ(s.shape(), Shape({2, 0}));
  EXPECT_EQ(vh.shape(), Shape({2, 0, 0}));
  const Variable none = parameter(Tensor::ones({0, 1 << 20, 1 << 20}));
  for (const Variable& y : {qr(none).q, eigh(none).eigenvectors, svd(none).u, inverse(none)})
    EXPECT_EQ(grad({sum(y)}, {none})[0].shape(), none.shape());
}

TEST(Decompositions, RefuseWhatDoesNotFit) {
  const Variable x = Tensor::ones({2, 3});
  const Variable square = tensor({1, 0, 0, 1, 1, 1, 1, 0}, {2, 2, 2});
  EXPECT_ERROR(svd(Tensor::ones({3})), "svd: the shape is [3]", "[..., m, n]");
  EXPECT_ERROR(qr(ids({1}).reshape({1, 1})), "qr", "i64");
  EXPECT_ERROR(eigh(x), "eigh: the shape is [2, 3]", "[..., n, n]");
  EXPECT_ERROR(solve_triangular(square, x, Triangle::lower, {.left = false}), "[..., k, n]");
  EXPECT_ERROR(solve_triangular(square, x, Triangle::lower),
               "solve_triangular: matrix 1 of [2, 2, 2] is singular");
  EXPECT_ERROR(svdvals(Tensor::ones({1, 1}).expand({50000, 50000})), "svdvals", "[50000, 50000]");
}

TEST(LinearSystems, AreSolvedInBlocks) {
  const int64_t n = order_for_blocks(70);
  for_each_instruction_set([&] {
    const Variable a = parameter(random_matrices({n, n}).value());
    for (const int64_t k : {int64_t{1}, 170 * n / 70}) {
      const Variable b = parameter(random_matrices({n, k}).value());
      const Variable x = solve(a, b);
      EXPECT_TRUE(is_same_matrix(matmul(a, x), b, 1e-10));
      const Variable of_b = grad({x}, {b}, {.seeds = {b.value()}})[0];
      EXPECT_TRUE(is_same_matrix(matmul(matrix_transpose(a), of_b), b, 1e-10));
    }
    EXPECT_TRUE(is_same_matrix(matmul(a, inverse(a)), unit_matrix(n), 1e-10));
  });
}

TEST(LinearSystems, TakeTheRootOfALargeMatrix) {
  const int64_t n = order_for_blocks(290);
  const Variable lower = tril(random_matrices({n, n}), -1) / n + 2 * unit_matrix(n);
  const Variable a = matmul(lower, matrix_transpose(lower));
  EXPECT_TRUE(is_same_matrix(cholesky(where(triu(0 * a + 1, 1) == 1, kNaN, a)), lower));
  EXPECT_TRUE(near(logdet(a), {n * std::log(4)}, 1e-12));
  EXPECT_ERROR(cholesky(a - 4.5 * unit_matrix(n) * (Variable(arange(n)) == n - 1).to(DType::f64)),
               "not positive definite");
}

TEST(LinearSystems, ShareAMatrixAlongAnyAxes) {
  const Variable a = random_matrices({2, 1, 3, 3});
  const Variable b = random_matrices({4, 1, 5, 3, 2});
  const Variable x = solve(a, b);
  EXPECT_EQ(x.shape(), Shape({4, 2, 5, 3, 2}));
  EXPECT_TRUE(x.value().is_contiguous());
  EXPECT_TRUE(is_same_matrix(matmul(a, x), b, 1e-10));
}

TEST(Decompositions, HaveTheSameBitsOnAnyThreadCount) {
  const int64_t n = order_for_blocks(170);
  const Variable x = random_matrices({n, n});
  const Variable square = matmul(x, matrix_transpose(x));
  const Variable batch = random_matrices({order_for_blocks(40), 9, 8});
  expect_same_on_any_thread_count(
      [&] { return Variables{inverse(x), cholesky(square), qr(x).q, svd(batch).u}; });
}

}  // namespace
}  // namespace reel::test
