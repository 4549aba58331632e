#include "support/support.h"

namespace reel::test {
namespace {

Variable cubes(const Variable& x) { return sum(pow(x, 3)); }
// a^2 b, which ignores its third input.
Variable product(const Variables& x) { return sum(x[0] * x[0] * x[1]); }

TEST(Derivatives, TheJacobianHasTheOutputsShapeAndThenTheInputs) {
  const Variable matrix = iota({2, 3});
  const Variable result =
      jacobian([&](const Variable& x) { return matmul(matrix, x * x); }, tensor({1, 2, 3}, {3, 1}));
  EXPECT_EQ(result.shape(), (Shape{2, 1, 3, 1}));
  EXPECT_TRUE(near(result, {0, 4, 12, 6, 16, 30}));
  EXPECT_TRUE(result.stop_gradient());
  EXPECT_EQ(jacobian([](const Variable& x) { return slice(x, 0, 0, 0); }, tensor({1, 2})).shape(),
            (Shape{0, 2}));
}

TEST(Derivatives, OfOneInputMatchAlgebraAndStoreNothing) {
  const Variable x = param({1, 2});
  const NoGrad no_grad;
  EXPECT_TRUE(near(hessian(cubes, x), {6, 0, 0, 12}));
  EXPECT_TRUE(near(vjp(cubes, x, Tensor::full({}, 2)), {6, 24}));
  EXPECT_TRUE(near(hvp(cubes, x, tensor({1, -1})), {6, -12}));
  EXPECT_TRUE(near(hessian([](const Variable& y) { return sum(y); }, x), {0, 0, 0, 0}));
  EXPECT_TRUE(near(jacobian([](const Variable&) { return tensor({1}); }, x), {0, 0}));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_FALSE(
      vjp([](const Variable& y) { return y; }, x, x).value().shares_storage_with(x.value()));
}

TEST(Derivatives, OfSeveralInputsComeInBlocks) {
  const Variables at{tensor({3}), tensor({5}), tensor({7})};
  EXPECT_TRUE(near(concat(jacobian(product, at), 0), {30, 9, 0}));
  const std::vector<Variables> blocks = hessian(product, at);
  EXPECT_TRUE(near(concat(blocks[0], 0), {10, 6, 0}));
  EXPECT_TRUE(near(concat(blocks[1], 0), {6, 0, 0}));
  EXPECT_TRUE(
      near(concat(hvp(product, at, {tensor({1}), tensor({10}), tensor({100})}), 0), {70, 6, 0}));
  const Variable twice = param({3});
  EXPECT_TRUE(near(concat(jacobian(product, {twice, twice}, {.create_graph = true}), 0), {18, 9}));
}

TEST(Derivatives, TakeSparseLookupsAndFunctionsThatWriteToTheirInput) {
  const Variable table = tensor({1, 2}, {2, 1});
  const auto function = [](const Variable& x) {
    x *= 2;
    return cubes(embedding(x, ids({1, 1}), {.sparse = true}));
  };
  EXPECT_TRUE(near(hessian(function, table).value(), {0, 0, 0, 192}));
  EXPECT_TRUE(near(table, {1, 2}));
}

TEST(Derivatives, AreDifferentiableWithCreateGraph) {
  const auto function = [](const Variables& x) {
    const auto inner = [&](const Variable& y) { return sum(tanh(y * x[1])); };
    return hessian(inner, x[0], {.create_graph = true}) +
           hvp(inner, x[0], x[1], {.create_graph = true});
  };
  EXPECT_EQ(
      gradcheck(function, {param({0.3, -1}, DType::f64), param({2, 0.5}, DType::f64)}).failure, "");
}

TEST(Derivatives, RefuseWhatHasNone) {
  const Variable x = tensor({1, 2});
  EXPECT_ERROR(hessian([](const Variable& y) { return y; }, x), "hessian", "[2]", "one element");
  EXPECT_ERROR(hvp(cubes, x, tensor({1})), "hvp", "[1]", "[2]");
  EXPECT_ERROR(vjp(cubes, x, {}), "vjp", "undefined");
  EXPECT_ERROR(jacobian(cubes, tensor({1}, DType::i32)), "jacobian", "i32");
  EXPECT_ERROR(jacobian(FunctionOfOne(), x), "empty");
  EXPECT_ERROR(jacobian([](const Variable&) { return Variable(); }, x), "returned an undefined");
  EXPECT_ERROR(hvp(product, {x, x}, {x}), "1 vectors for 2 inputs");
}

TEST(Jvp, IsTheJacobianTimesAVector) {
  const Tensor x = tensor({1, 2});
  const auto cubes = [](const Variable& a) { return a * a * a; };
  EXPECT_TRUE(near(jvp(cubes, x, tensor({1, 10})), {3, 120}));
  EXPECT_TRUE(near(jvp([&](const Variable&) { return x * 2; }, x, x), {0, 0}));
  EXPECT_ERROR(jvp(cubes, x, tensor({1})), "jvp", "[1]", "[2]");
  EXPECT_ERROR(jvp([](const Variable& a) { return a > 0; }, x, x), "jvp", "bool");

  const Variable w = param({1, 2});
  sum(jvp(cubes, w, w, {.create_graph = true})).backward();
  EXPECT_TRUE(near(w.grad(), {9, 36}));
}

TEST(Jvp, RefusesABackwardThatIsOffTheTape) {
  struct Doubled {
    const char* name = "doubled";
    static Tensor forward(const Tensor& x) { return x * 2; }
    static void backward(BackwardContext& pass) { pass.send(0, pass.grad().value() * 2); }
  };
  const Tensor x = tensor({1});
  EXPECT_ERROR(jvp([](const Variable& a) { return run_op(Doubled{}, a); }, x, x), "not recorded");
}

TEST(ResultsAsTensors, ConvertUnlessAGradientWouldBeLost) {
  const Tensor t = tensor({1, 2});
  Tensor y = t * 2;
  y = relu(y - 3);
  EXPECT_TRUE(near(y, {0, 1}));
  const Variable w = param({3});
  EXPECT_ERROR(y = t * w, "has a gradient", "value()");
  const NoGrad no_grad;
  y = t * w;
  EXPECT_TRUE(near(y, {3, 6}));
  static_assert(!std::is_convertible_v<Variable&, Tensor>);
}

}  // namespace
}  // namespace reel::test
