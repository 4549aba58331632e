// A GPU's results beside the CPU's, which the other tests tie to PyTorch: with no device scope to
// lean on, and at sizes that take several blocks and stages.

#include <algorithm>
#include <random>

#include "cuda/on_a_gpu.h"
#include "support/op_table.h"

namespace reel::test {
namespace {

using Function = std::function<Variable(const Variables&)>;

// The result, and then the gradients for a seed that differs from element to element.
Variables run_on(Device device, const Function& function, const std::vector<Tensor>& values) {
  seed(3);
  Variables inputs;
  for (const Tensor& value : values) inputs.push_back(parameter(value.to(device)));
  const Variable output = function(inputs);
  const Tensor weights = Generator(4).rand(output.shape(), output.dtype(), device);
  Variables all = grad({output}, inputs, {.seeds = {weights}});
  all.insert(all.begin(), output);
  for (const Variable& x : all) EXPECT_EQ(x.device(), device);
  return all;
}

void expect_as_on_the_cpu(Device gpu, const Function& function, const Shapes& shapes) {
  SCOPED_TRACE(testing::PrintToString(shapes));
  Generator generator(5);
  std::vector<Tensor> values;
  for (const Shape& shape : shapes)
    values.push_back((generator.rand(shape, DType::f64) + 0.5).value());
  const Variables expected = run_on(Device::cpu(), function, values);
  const Variables actual = run_on(gpu, function, values);
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(near(actual[i], values_of(expected[i]), 1e-10, 1e-10)) << i;
}

TEST_F(OnAGpu, EveryOpFollowsItsInputsAndNotTheCurrentDevice) {
  for (const OpRow& row : op_table()) {
    SCOPED_TRACE(row.name);
    for (const Shapes& shapes : row.inputs)
      EXPECT_NO_THROW(expect_as_on_the_cpu(gpu, row.function, shapes));
  }
}

TEST_F(OnAGpu, LongAxesAgreeWithTheCpu) {
  for (const Shape& shape : {Shape{2, 20'001, 1}, {2, 4200, 3}}) {
    expect_as_on_the_cpu(gpu, OP(sum(x[0], 1)), {shape});
    expect_as_on_the_cpu(gpu, OP(max(x[0], 1) + argmax(x[0], 1).to(DType::f64)), {shape});
    expect_as_on_the_cpu(gpu, OP(cumsum(x[0], 1)), {shape});
    expect_as_on_the_cpu(gpu, OP(log_softmax(x[0], 1)), {shape});
    expect_as_on_the_cpu(gpu, OP(topk(x[0], 70, 1).values), {shape});
    expect_as_on_the_cpu(gpu, OP(dropout(x[0], 0.3)), {shape});
  }
}

TEST_F(OnAGpu, LargeLayersAgreeWithTheCpu) {
  expect_as_on_the_cpu(gpu, OP(layer_norm(x[0], x[1], x[2])), {{70, 601}, {601}, {601}});
  expect_as_on_the_cpu(gpu, OP(group_norm(x[0], 2, x[1], x[2])), {{3, 6, 301}, {6}, {6}});
  expect_as_on_the_cpu(gpu, OP(batch_norm(x[0], {}, {}, x[1], x[2], {.training = true})),
                       {{300, 2, 5}, {2}, {2}});
  expect_as_on_the_cpu(
      gpu, OP(attention(x[0], x[1], x[2], {.causal = true, .dropout = 0.2, .query_offset = -10})),
      {{2, 300, 3}, {2, 290, 3}, {2, 290, 2}});
  expect_as_on_the_cpu(
      gpu, OP(attention(x[0], x[1], x[2], {.mask = x[3].detach() > 0.7}) + 0 * sum(x[3])),
      {{2, 300, 3}, {2, 7, 3}, {2, 7, 2}, {300, 7}});
}

TEST_F(OnAGpu, DrawsAreTheCpus) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64})
    EXPECT_TRUE(same_bits(Generator(1).rand({1001}, dtype, gpu), Generator(1).rand({1001}, dtype)));
  EXPECT_TRUE(
      same_bits(Generator(1).bernoulli({1001}, 0.3, gpu), Generator(1).bernoulli({1001}, 0.3)));
  EXPECT_TRUE(near(Generator(1).randn({1001}, DType::f64, gpu),
                   values_of(Generator(1).randn({1001}, DType::f64)), 1e-13, 1e-13));
}

TEST_F(OnAGpu, SumsOfGradientsHaveTheCpusBits) {
  std::vector<Tensor> terms(20);
  std::vector<Tensor> moved;
  moved.reserve(terms.size());
  for (Tensor& term : terms) moved.push_back((term = Tensor::randn({1003})).to(gpu));
  EXPECT_TRUE(same_bits(dense_sum(moved), dense_sum(terms)));
  const Tensor rows = randint(0, 300, {5000});
  const Tensor values = Tensor::randn({5000, 7});
  const SelectedRows expected = SelectedRows(1000, rows, values).merged();
  const SelectedRows actual = SelectedRows(1000, rows.to(gpu), values.to(gpu)).merged();
  EXPECT_TRUE(same_bits(actual.rows(), expected.rows()));
  EXPECT_TRUE(same_bits(actual.values(), expected.values()));
}

TEST_F(OnAGpu, MergesOfShortAndLongGroupsHaveTheCpusBits) {
  std::vector<int64_t> ids;
  for (const int64_t repeats : {1, 127, 128, 129, 3, 1024, 1025, 255, 2500, 2})
    ids.insert(ids.end(), repeats, std::ssize(ids));
  std::ranges::shuffle(ids, std::mt19937(1));  // NOLINT(bugprone-random-generator-seed)
  const Tensor rows = Tensor::from(ids, {std::ssize(ids)});
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor values = Tensor::randn({rows.numel(), 6}, dtype);
    values.slice(1, 5, 6).fill(-0.0);
    EXPECT_TRUE(same_bits(SelectedRows(9000, rows.to(gpu), values.to(gpu)).merged().values(),
                          SelectedRows(9000, rows, values).merged().values()));
  }
}

}  // namespace
}  // namespace reel::test
