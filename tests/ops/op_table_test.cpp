// One row for each op. Each row is checked against finite differences to second order, on
// contiguous, strided and broadcast inputs, and against the values that PyTorch gave.

#include <algorithm>
#include <cmath>

#include "support/golden.h"
#include "support/support.h"

namespace reel::test {
namespace {

using Shapes = std::vector<Shape>;

enum class Domain { any, positive };

struct Row {
  std::string name;
  DifferentiableFunction function;
  std::vector<Shapes> inputs;
  Domain domain = Domain::any;
};

std::ostream& operator<<(std::ostream& out, const Row& row) { return out << row.name; }

// Sample i has label 2 i + 1, modulo the number of classes.
Variable cross_entropy_on_fixed_labels(const Variable& logits) {
  const int class_axis = std::min(1, logits.shape().rank() - 1);
  Shape shape;
  for (int axis = 0; axis < logits.shape().rank(); ++axis) {
    if (axis != class_axis) shape.push_back(logits.shape()[axis]);
  }
  std::vector<int64_t> labels = iota(shape).to_vector<int64_t>();
  for (int64_t& label : labels) label = (2 * label + 1) % logits.shape()[class_axis];
  return cross_entropy(logits, Tensor::from(labels, shape));
}

Tensor bags() { return ids({2, 0, 2, 1, 1, 1, 3, 1, 0}).reshape({3, 3}); }
Tensor bag_offsets() { return ids({0, 4, 4, 7}); }

Variable after_writes(const Variable& x, const Variable& y) {
  const Variable whole = clone(x);
  const Variable early_view = transpose(whole, 0, 1);
  slice(whole, 0, 1, 3) *= y;
  slice(early_view, 0, 0, 1) -= 1.5;
  in_place::copy(slice(whole, 0, 0, 1), y);
  whole /= 2 + y * y;
  in_place::tanh(slice(whole, 1, 1, 3));
  return early_view;
}

// The gradient of a sparse lookup, through sparse ops.
Variable sparse_chain(const Variable& table, const Variable& factor) {
  const auto gradient = [&](const Ids& rows) {
    const Variable picked = embedding(table, ids(rows), {.sparse = true});
    return grad({sum(pow(picked, 3))}, {table}, {.create_graph = true})[0];
  };
  return to_dense(tanh(gradient({2, 0, 2}) * factor - gradient({1, 2}) / 4));
}

#define OP(...) [](const Variables& x) -> Variable { return __VA_ARGS__; }

std::vector<Row> op_table() {
  const std::vector<Shapes> one{{Shape{}}, {{19}}, {{2, 3}}, {{0}}, {{2, 0, 3}}};
  const std::vector<Shapes> two{{{}, {}},     {{19}, {19}},        {{2, 3}, {3}},
                                {{}, {2, 3}}, {{2, 1, 3}, {4, 1}}, {{0, 3}, {1, 3}},
                                {{0}, {0}}};
  const std::vector<Shapes> cube_or_empty{{{2, 3, 4}}, {{1, 5, 1}}, {{0, 3, 2}}, {{2, 0, 2}}};
  const std::vector<Shapes> tables{{{4, 3}}, {{4, 0}}};
  const std::vector<Shapes> products{{{3, 4}, {4, 5}},          {{4}, {4}},
                                     {{4}, {2, 4, 3}},          {{2, 3, 4}, {4}},
                                     {{2, 3, 4}, {4, 2}},       {{1, 2}, {2, 2, 1}},
                                     {{2, 1, 3, 2}, {3, 2, 2}}, {{3, 0}, {0, 2}},
                                     {{0, 3}, {3, 2}},          {{0, 2, 3}, {1, 3, 2}},
                                     {{2, 3}, {2, 2, 3, 2}},    {{1, 2, 1, 2}, {2, 1, 2, 2}},
                                     {{2, 3}, {0, 3, 2}}};
  return {
      {"add", OP(x[0] + x[1]), two},
      {"sub", OP(x[0] - x[1]), two},
      {"mul", OP(x[0] * x[1]), two},
      {"div", OP(x[0] / x[1]), two, Domain::positive},
      {"pow", OP(pow(x[0], x[1])), two, Domain::positive},
      {"add_number", OP(x[0] + 1.5), one},
      {"number_add", OP(1.5 + x[0]), one},
      {"sub_number", OP(x[0] - 1.5), one},
      {"number_sub", OP(1.5 - x[0]), one},
      {"mul_number", OP(x[0] * 1.5), one},
      {"number_mul", OP(1.5 * x[0]), one},
      {"div_number", OP(x[0] / 1.5), one},
      {"number_div", OP(1.5 / x[0]), one, Domain::positive},
      {"square", OP(pow(x[0], 2)), one},
      {"pow_number", OP(pow(x[0], 2.5)), one, Domain::positive},
      {"pow_zero", OP(pow(x[0], 0)), one},
      {"number_pow", OP(pow(1.5, x[0])), one},
      {"neg", OP(-x[0]), one},
      {"exp", OP(exp(x[0])), one},
      {"log", OP(log(x[0])), one, Domain::positive},
      {"sqrt", OP(sqrt(x[0])), one, Domain::positive},
      {"tanh", OP(tanh(x[0])), one},
      {"sigmoid", OP(sigmoid(x[0])), one},
      {"relu", OP(relu(x[0])), one},
      {"clamp", OP(clamp(x[0], -1, 0.5)), one},

      {"sum", OP(sum(x[0])), one},
      {"sum_middle", OP(sum(x[0], 1)), cube_or_empty},
      {"sum_ends_keepdim", OP(sum(x[0], {0, -1}, true)), cube_or_empty},
      {"sum_to", OP(sum_to(x[0], {3, 1})), {{{2, 3, 4}}, {{3, 1}}, {{0, 3, 2}}}},
      {"mean", OP(mean(x[0])), one},
      {"mean_middle", OP(mean(x[0], 1)), cube_or_empty},
      {"mean_ends_keepdim", OP(mean(x[0], {0, -1}, true)), cube_or_empty},
      {"max", OP(max(x[0])), {{Shape{}}, {{19}}, {{2, 3}}}},
      {"max_middle", OP(max(x[0], 1)), {{{2, 3, 4}}, {{1, 5, 1}}, {{0, 3, 2}}}},
      {"max_ends_keepdim", OP(max(x[0], {0, -1}, true)), {{{2, 3, 4}}, {{2, 0, 2}}}},

      {"reshape", OP(reshape(x[0], {-1, 2})), {{{2, 3, 4}}, {{2}}, {{0, 3}}}},
      {"transpose", OP(transpose(x[0], 0, -1)), cube_or_empty},
      {"slice", OP(slice(x[0], 1, 1, -1)), cube_or_empty},
      {"overlapping_slices",
       OP(slice(x[0], 0, 0, -1) * slice(x[0], 0, 1, 9) + slice(x[0], 0, 0, 1)),
       {{{4, 3}}, {{4, 0}}}},
      {"expand", OP(expand(x[0], {2, 3, 4})), {{{3, 1}}, {Shape{}}, {{2, 3, 4}}}},

      {"matmul", OP(matmul(x[0], x[1])), products},
      {"linear",
       OP(linear(x[0], x[1], x[2])),
       {{{3, 4}, {2, 4}, {2}},
        {{4}, {2, 4}, {2}},
        {{2, 3, 2}, {3, 2}, {3}},
        {{0, 4}, {2, 4}, {2}},
        {{3, 0}, {2, 0}, {2}},
        {{3, 4}, {0, 4}, {0}}}},
      {"linear_without_bias", OP(linear(x[0], x[1])), {{{3, 17}, {2, 17}}, {{0, 4}, {2, 4}}}},

      {"softmax", OP(softmax(x[0], -1)), one},
      {"softmax_first_axis", OP(softmax(x[0], 0)), cube_or_empty},
      {"log_softmax", OP(log_softmax(x[0], -1)), one},
      {"log_softmax_first_axis", OP(log_softmax(x[0], 0)), cube_or_empty},
      {"cross_entropy",
       OP(cross_entropy_on_fixed_labels(x[0])),
       {{{3, 11}}, {{4}}, {{2, 3, 2, 2}}, {{0, 3}}}},
      {"mse_loss", OP(mse_loss(x[0], x[1])), {{{2, 3}, {2, 3}}, {{}, {}}, {{0}, {0}}}},

      {"abs", OP(abs(x[0])), one},
      {"norm", OP(norm(x[0])), one},
      {"norm_middle", OP(norm(x[0], 1)), cube_or_empty},
      {"norm_ends_keepdim", OP(norm(x[0], {0, -1}, true)), cube_or_empty},
      {"clone", OP(clone(x[0])), one},
      {"concat",
       OP(concat({x[0], x[1], x[0]}, -1)),
       {{{2, 3}, {2, 1}}, {{0}, {2}}, {{0, 1}, {0, 2}}}},
      {"index_select", OP(index_select(x[0], 0, ids({1, 0, 1}))), {{{2}}, {{3, 2}}, {{2, 0}}}},
      {"index_select_last", OP(index_select(x[0], -1, ids({1, 0, 1}))), {{{2, 3, 2}}, {{0, 2}}}},
      {"embedding", OP(embedding(x[0], bags())), tables},
      {"embedding_sparse", OP(embedding(x[0], bags(), {.sparse = true})), tables},
      {"bag_mean", OP(embedding_bag(x[0], bags())), tables},
      {"bag_sum_sparse", OP(embedding_bag(x[0], bags(), {.mode = BagMode::sum, .sparse = true})),
       tables},
      {"bag_mean_padded",
       OP(embedding_bag(x[0], bags().reshape({9}), bag_offsets(), {.padding_id = 1})), tables},
      {"bag_max",
       OP(embedding_bag(x[0], bags().reshape({9}), bag_offsets(),
                        {.mode = BagMode::max, .padding_id = -1})),
       tables},
      {"bag_weighted",
       OP(embedding_bag(x[0], bags(), {.mode = BagMode::sum, .padding_id = 0, .weights = x[1]})),
       {{{4, 2}, {3, 3}}}},
      {"in_place", OP(after_writes(x[0], x[1])), {{{4, 3}, {3}}}},
      {"sparse_chain", OP(sparse_chain(x[0], x[1])), {{{4, 2}, {}}}},
      {"recompute",
       OP(recompute([](const auto& a, const auto& b) { return tanh(a * b) * a; }, x[0], x[1])),
       two},
  };
}

Variable leaf(const Tensor& value) {
  Variable variable = value;
  variable.set_stop_gradient(false);
  return variable;
}

class OpTable : public testing::TestWithParam<Row> {
 protected:
  // `prepare` turns each drawn tensor into the leaf that is checked, and `adapt` that into the
  // input.
  static void check(const std::function<Tensor(const Tensor&)>& prepare,
                    const std::function<Variable(const Variable&, const Shape&)>& adapt) {
    const Row& row = GetParam();
    Generator generator(1);
    for (const Shapes& shapes : row.inputs) {
      SCOPED_TRACE(testing::PrintToString(shapes));
      Variables leaves;
      for (const Shape& shape : shapes) {
        const Variable unit = generator.rand(shape, DType::f64);
        leaves.push_back(
            leaf(prepare((row.domain == Domain::positive ? unit + 0.5 : 4 * unit - 2).value())));
      }
      const auto function = [&](Variables inputs) {
        for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = adapt(inputs[i], shapes[i]);
        return row.function(inputs);
      };
      const Variable output = function(leaves);
      if (shapes[0].numel() == 0 && std::isnan(sum(output).item())) {
        expect_empty_gradients(output, leaves);  // A mean of nothing has no finite differences.
      } else {
        EXPECT_EQ(gradcheck(function, leaves, {.order = 2}).failure, "");
      }
    }
  }

  static void expect_empty_gradients(const Variable& output, const Variables& leaves) {
    sum(output).backward();
    for (const Variable& input : leaves) EXPECT_EQ(input.grad().shape(), input.shape());
  }

  static Variable unchanged(const Variable& x, const Shape& /*shape*/) { return x; }
};

TEST_P(OpTable, GradientsOnContiguousInputs) {
  check([](const Tensor& x) { return x; }, unchanged);
}

TEST_P(OpTable, GradientsOnStridedInputs) { check(strided_copy, unchanged); }

TEST_P(OpTable, GradientsOnBroadcastViews) {
  check([](const Tensor& x) { return x.rank() == 0 ? x : x.slice(0, 0, 1).clone(); },
        [](const Variable& x, const Shape& shape) { return expand(x, shape); });
}

void expect_golden(const Row& row, const GoldenCase& golden, DType dtype, bool is_strided,
                   bool create_graph) {
  SCOPED_TRACE(to_string(dtype) + (is_strided ? " strided" : "") +
               (create_graph ? " recorded" : ""));
  const auto given = [&](const Tensor& x) {
    return is_strided ? strided_copy(x.to(dtype)) : x.to(dtype);
  };
  const double tolerance = dtype == DType::f32 ? 1e-6 : 1e-14;
  Variables inputs;
  for (const Tensor& input : golden.tensors.at("input")) inputs.push_back(leaf(given(input)));

  const Variable output = row.function(inputs);
  const Tensor& expected = golden.tensors.at("output")[0];
  ASSERT_EQ(output.shape(), expected.shape());
  EXPECT_EQ(output.dtype(), dtype);
  EXPECT_TRUE(near(output, values_of(expected), tolerance, tolerance));

  const Variables gradients =
      grad({output}, inputs,
           {.create_graph = create_graph, .seeds = {given(golden.tensors.at("seed")[0])}});
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(
        near(gradients[i], values_of(golden.tensors.at("gradient")[i]), tolerance, tolerance))
        << "in the gradient of input " << i;
  }
}

TEST_P(OpTable, MatchesPyTorch) {
  static const std::vector<GoldenCase> all = read_golden("ops.txt");
  int count = 0;
  for (const GoldenCase& golden : all) {
    if (golden.name != GetParam().name) continue;
    SCOPED_TRACE(testing::Message() << "golden case " << ++count);
    for_each_instruction_set([&] {
      for (const DType dtype : {DType::f32, DType::f64}) {
        for (const int form : {0, 1, 2})
          expect_golden(GetParam(), golden, dtype, form == 1, form == 2);
      }
    });
  }
  EXPECT_GT(count, 0) << "add this op to tools/make_golden.py";
}

TEST_P(OpTable, RefusesUndefinedInputs) {
  const Shapes& shapes = GetParam().inputs[0];
  // A bias and a bag's weights are optional.
  const size_t required =
      GetParam().name == "bag_weighted" ? 1 : std::min<size_t>(shapes.size(), 2);
  for (size_t missing = 0; missing < required; ++missing) {
    Variables inputs;
    for (const Shape& shape : shapes) inputs.push_back(leaf(Tensor::ones(shape)));
    inputs[missing] = {};
    EXPECT_ERROR(GetParam().function(inputs), "undefined");
  }
}

INSTANTIATE_TEST_SUITE_P(, OpTable, testing::ValuesIn(op_table()),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace reel::test
