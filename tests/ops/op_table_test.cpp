// Each row of the table of ops is checked against finite differences to second order, on
// contiguous, strided and broadcast inputs, and against the values that PyTorch gave.

#include <algorithm>
#include <cmath>

#include "support/golden.h"
#include "support/op_table.h"

namespace reel::test {
namespace {

const std::vector<GoldenCase>& golden_ops() {
  static const std::vector<GoldenCase> all = [] {
    std::vector<GoldenCase> cases;
    for (const char* file :
         {"ops.txt", "further_ops.txt", "layer_ops.txt", "indexing_ops.txt", "shape_ops.txt",
          "math_ops.txt", "linalg_ops.txt", "vision_ops.txt", "sequence_ops.txt"}) {
      for (GoldenCase& golden : read_golden(file)) cases.push_back(std::move(golden));
    }
    return cases;
  }();
  return all;
}

Variable leaf(const Tensor& value) {
  Variable variable = value;
  variable.set_stop_gradient(false);
  return variable;
}

class OpTable : public testing::TestWithParam<OpRow> {
 protected:
  // `prepare` turns each drawn tensor into the leaf that is checked, and `adapt` that into the
  // input.
  static void check(const std::function<Tensor(const Tensor&)>& prepare,
                    const std::function<Variable(const Variable&, const Shape&)>& adapt) {
    const OpRow& row = GetParam();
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
      if (shapes[0].numel() == 0 && !std::isfinite(sum(output).item())) {
        expect_empty_gradients(output, leaves);  // A mean of nothing has no finite differences.
      } else {
        EXPECT_EQ(gradcheck(function, leaves, {.order = row.order}).failure, "");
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

TEST_P(OpTable, JvpIsTheFiniteDifference) {
  constexpr double kStep = 1e-6;
  const OpRow& row = GetParam();
  Generator generator(3);
  for (const Shapes& shapes : row.inputs) {
    Variables at;
    Variables v;
    for (const Shape& shape : shapes) {
      const Variable unit = generator.rand(shape, DType::f64);
      at.push_back(leaf(row.domain == Domain::positive ? unit + 0.5 : 4 * unit - 2));
      v.emplace_back(generator.randn(shape, DType::f64));
    }
    const auto moved_by = [&](double step) {
      Variables moved = at;
      for (size_t i = 0; i < at.size(); ++i) moved[i] = at[i] + step * v[i];
      return to_dense(row.function(moved));
    };
    const Variable slope = (moved_by(kStep) - moved_by(-kStep)) / (2 * kStep);
    // A mean of nothing has no finite differences.
    if (shapes[0].numel() == 0 && !std::isfinite(sum(slope).item())) continue;
    EXPECT_TRUE(near(jvp(row.function, at, v), values_of(slope), 1e-5, 1e-6))
        << testing::PrintToString(shapes);
  }
}

// At a target of 0 or an infinite logit, PyTorch's formulas for these multiply 0 by infinity. The
// limit takes the place of that NaN.
Values with_limits(const GoldenCase& golden, const Tensor& recorded) {
  Values values = values_of(recorded);
  if (!golden.name.starts_with("kl_div") && golden.name != "binary_loss") return values;
  const Values x = values_of(golden.tensors.at("input")[0]);
  const Values target = values_of(golden.tensors.at("input")[1]);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i])) continue;
    if (golden.name == "binary_loss") {
      if (std::isinf(x[i])) values[i] = target[i] == (x[i] > 0 ? 1 : 0) ? 0 : kInf;
    } else if (target[i] == (golden.name == "kl_div" ? 0 : -kInf)) {
      values[i] = 0;
    }
  }
  return values;
}

void expect_golden(const OpRow& row, const GoldenCase& golden, DType dtype, bool is_strided,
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
  EXPECT_TRUE(near(output, with_limits(golden, expected), tolerance, tolerance));

  const Variables gradients =
      grad({output}, inputs,
           {.create_graph = create_graph, .seeds = {given(golden.tensors.at("seed")[0])}});
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(near(gradients[i], with_limits(golden, golden.tensors.at("gradient")[i]), tolerance,
                     tolerance))
        << "in the gradient of input " << i;
  }
}

TEST_P(OpTable, MatchesPyTorch) {
  int count = 0;
  for (const GoldenCase& golden : golden_ops()) {
    if (golden.name != GetParam().name) continue;
    SCOPED_TRACE(testing::Message() << "golden case " << ++count);
    for_each_instruction_set([&] {
      for (const DType dtype : {DType::f32, DType::f64}) {
        for (const int form : {0, 1, 2})
          expect_golden(GetParam(), golden, dtype, form == 1, form == 2);
      }
    });
  }
  EXPECT_GT(count, 0) << "add this op to a script in tools/golden/";
}

// Against f64 on the same rounded inputs. A row may be several ops, each of which rounds.
TEST_P(OpTable, TakesHalves) {
  const OpRow& row = GetParam();
  Generator generator(2);
  for (const auto& [dtype, epsilon] : {std::pair(DType::f16, 0x1p-10), {DType::bf16, 0x1p-7}}) {
    Variables halves;
    Variables doubles;
    for (const Shape& shape : row.inputs[std::min<size_t>(1, row.inputs.size() - 1)]) {
      const Variable unit = generator.rand(shape);
      halves.push_back(
          leaf((row.domain == Domain::positive ? unit + 0.5 : 2 * unit - 1).value().to(dtype)));
      doubles.push_back(leaf(halves.back().value().to(DType::f64)));
    }
    const auto with_gradients = [&](const Variables& inputs, bool create_graph) {
      const Variable output = row.function(inputs);
      Variables all = grad(
          {output}, inputs,
          {.create_graph = create_graph, .seeds = {Tensor::ones(output.shape(), output.dtype())}});
      all.push_back(output);
      return all;
    };
    const Variables expected = with_gradients(doubles, false);
    for (const bool create_graph : {false, true}) {
      const Variables actual = with_gradients(halves, create_graph);
      for (size_t i = 0; i < actual.size(); ++i) {
        const double scale = 1 + vector_norm(expected[i].to_dense(), kInf).item();
        EXPECT_EQ(actual[i].dtype(), dtype);
        EXPECT_TRUE(near(actual[i], values_of(expected[i]), 0, 4 * epsilon * scale)) << i;
      }
    }
  }
}

TEST_P(OpTable, RefusesUndefinedInputs) {
  const Shapes& shapes = GetParam().inputs[0];
  const size_t required = std::min(shapes.size(), GetParam().required_inputs);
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
