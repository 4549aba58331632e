#include "support/support.h"

namespace reel::test {
namespace {

TEST(InPlace, ARootThatWasWrittenToHasTheWritesGradient) {
  const Variable x = param({1});
  const Variable y = 2 * x;
  in_place::tanh(y);
  y.backward();
  EXPECT_TRUE(near(x.grad(), {0.1413016}));
}

TEST(InPlace, EachOpMatchesItsOutOfPlaceForm) {
  using Two = const Variable&;
  const std::vector<std::pair<void (*)(Two, Two), Variable (*)(Two, Two)>> pairs{
      {[](Two x, Two y) { x += y; }, [](Two x, Two y) { return x + y; }},
      {[](Two x, Two y) { x -= y; }, [](Two x, Two y) { return x - y; }},
      {[](Two x, Two y) { x *= y; }, [](Two x, Two y) { return x * y; }},
      {[](Two x, Two y) { x /= y; }, [](Two x, Two y) { return x / y; }},
      {[](Two x, Two) { x *= x; }, [](Two x, Two) { return x * x; }},
      {[](Two x, Two) { x += transpose(x, 0, 1); },
       [](Two x, Two) { return x + transpose(x, 0, 1); }},
      {[](Two x, Two) { x += 3, x *= 2, x -= 1, x /= 4; },
       [](Two x, Two) { return ((x + 3) * 2 - 1) / 4; }},
      {[](Two x, Two) { in_place::exp(x); }, [](Two x, Two) { return exp(x); }},
      {[](Two x, Two) { in_place::sigmoid(x); }, [](Two x, Two) { return sigmoid(x); }},
      {[](Two x, Two) { in_place::relu(x); }, [](Two x, Two) { return relu(x); }},
      {[](Two x, Two) { in_place::clamp(x, -1, 1); }, [](Two x, Two) { return clamp(x, -1, 1); }},
      {[](Two x, Two y) { in_place::copy(x, y); }, [](Two x, Two y) { return 0 * x + y; }},
      {[](Two x, Two) { in_place::fill(x, 7); }, [](Two x, Two) { return 0 * x + 7; }}};
  const Variable a = parameter(tensor({-2, -0.5, 0.5, 3}, {2, 2}));
  const Variable b = param({2, -3});
  const auto gradients = [&](const Variable& result) {
    return grad({result, a, b}, {a, b},
                {.seeds = {iota({2, 2}) + 1, 0 * a.detach(), 0 * b.detach()}});
  };
  for (const auto& [write, compute] : pairs) {
    for (const int axis : {0, 1}) {
      const Variable target = transpose(a * 1, 0, axis);
      write(target, b);
      const Variable expected = compute(transpose(a, 0, axis), b);
      EXPECT_TRUE(near(target, values_of(expected)));
      const Variables got = gradients(target);
      const Variables wanted = gradients(expected);
      for (const int i : {0, 1}) EXPECT_TRUE(near(got[i], values_of(wanted[i])));
    }
  }
}

TEST(InPlace, HooksStayWithTheValueThatTheyWereRegisteredOn) {
  const Variable x = param({1});
  Variable y = 1 * x;
  Values seen;
  y.attributes().name = "y";
  y.retain_grad();
  y.register_hook([&](const Variable& grad) { seen.push_back(100 + grad.item()); });
  y *= 2;
  y.register_hook([&](const Variable& grad) { seen.push_back(200 + grad.item()); });
  y.backward();
  EXPECT_EQ(seen, (Values{201, 102}));
  EXPECT_TRUE(near(y.grad(), {1}));
  EXPECT_EQ(y.attributes().name, "y");
}

TEST(InPlace, AConstantThatIsWrittenToJoinsTheGraphWithItsViews) {
  const Variable x = param({1, 2});
  const Variable buffer = Tensor::zeros({3, 2});
  const Variable last_row = slice(buffer, 0, 2, 3);
  for (int row = 0; row < 3; ++row) in_place::copy(slice(buffer, 0, row, row + 1), x * row);
  EXPECT_FALSE(last_row.stop_gradient());
  (sum(buffer) + 10 * sum(last_row)).backward();
  EXPECT_TRUE(near(x.grad(), {23, 23}));
}

TEST(InPlace, AWriteThroughAViewSpoilsWhatWasSavedOfItsBase) {
  const Variable x = param({1, 2});
  const Variable y = exp(x);
  const uint64_t version = y.value().version();
  slice(y, 0, 0, 1) += 1;
  EXPECT_GT(y.value().version(), version);
  EXPECT_ERROR(sum(y).backward(), "exp", "version");
  EXPECT_FALSE(x.grad().defined());
}

TEST(InPlace, ALeafThatNeedsAGradientIsWrittenOnlyInsideNoGrad) {
  const Variable w = parameter(tensor({1, 2}), "w");
  EXPECT_ERROR(w += 1, "add", "'w'", "NoGrad");
  EXPECT_ERROR(in_place::fill(slice(w, 0, 0, 1), 0), "a view of 'w'", "NoGrad");
  EXPECT_TRUE(near(w, {1, 2}));
  const Variable square = sum(w * w);
  {
    const NoGrad no_grad;
    w -= 0.5 * w;
  }
  EXPECT_TRUE(near(w, {0.5, 1}));
  EXPECT_TRUE(w.is_leaf());
  EXPECT_ERROR(square.backward(), "mul", "'w'", "version");
}

TEST(InPlace, RefusesWritesThatGradientsCouldNotFollow) {
  const Variable x = param({1, 2});
  const Variable y = x * 1;
  const Variable stretched = expand(y, {3, 2});
  EXPECT_ERROR(stretched *= 2, "mul", "[3, 2]");
  EXPECT_ERROR(slice(stretched, 0, 0, 1) *= 2, "broadcast", "clone");
  const Variable hidden = [&] {
    const NoGrad no_grad;
    return slice(y, 0, 0, 1);
  }();
  EXPECT_ERROR(hidden *= 2, "inside NoGrad");
  EXPECT_TRUE(near(y, {1, 2}));
  y *= 2;
  EXPECT_ERROR(sum(stretched), "written to in place", "compute it again");
}

TEST(InPlace, ARefusedWriteChangesNeitherValuesNorTheGraph) {
  const Variable x = param({1, 2});
  const Variable y = exp(x * 0);
  EXPECT_ERROR(y += Tensor::ones({2, 2}), "add", "[2]", "[2, 2]");
  EXPECT_ERROR(y *= tensor({1}, DType::f64), "mul", "f64");
  EXPECT_ERROR(in_place::clamp(y, 1, 0), "clamp", "1 and 0");
  EXPECT_ERROR(Variable(column_rows(2, {0}, {1})) *= 2, "to_dense");
  EXPECT_ERROR(Variable() += y, "undefined");
  sum(y).backward();
  EXPECT_TRUE(near(y, {1, 1}));
  EXPECT_TRUE(near(x.grad(), {0, 0}));
}

struct AddSquare {
  static constexpr const char* name = "add_square";
  static void forward_in_place(const Tensor& x) { x.copy_from((x + x * x).value()); }
  static void save(SaveContext& tape) { tape.save_input(0); }
  static void backward(BackwardContext& pass) {
    pass.send(0, pass.grad() * (1 + 2 * pass.input(0)));
  }
};

TEST(InPlace, AUsersOpTakesTheSameRoute) {
  const auto function = [](const Variables& x) {
    Variable y = x[0] * 1;
    run_in_place(AddSquare{}, slice(y, 0, 1, 3));
    return y;
  };
  const Variable x = param({1, 2, 3}, DType::f64);
  EXPECT_TRUE(near(function({x}), {1, 6, 12}));
  EXPECT_EQ(gradcheck(function, {x}, {.order = 3}).failure, "");
}

TEST(InPlace, RefusesToRecordAWriteThatATensorWouldHide) {
  const Variable w = param({1, 2});
  const Tensor total = Tensor::zeros({2});
  EXPECT_ERROR(total += w, "add", "hold it as a Variable");
  EXPECT_ERROR(in_place::copy(slice(total, 0, 0, 2), w), "copy", "hold it as a Variable");
  EXPECT_ERROR(in_place::copy(total.slice(0, 0, 2), w), "copy", "hold it as a Variable");
  total += w.detach();
  EXPECT_TRUE(near(total, {1, 2}));
}

TEST(InPlace, OnlyAViewOpGivesAView) {
  const Variable x = Tensor::ones({2, 2, 2});
  const std::vector<std::function<Variable(const Variable&)>> ops{
      [&](const Variable& w) { return matmul(x, w); },
      [](const Variable& w) { return matmul(w, tensor({1, 2})); },
      [](const Variable& w) { return matmul(tensor({1, 2}), w); },
      [](const Variable& w) { return index_select(w, 1, ids({1, 0})); },
      [](const Variable& w) { return sum_to(w, {2}); }};
  for (const auto& op : ops) {
    const Variable w = parameter(Tensor::ones({2, 2}));
    Variable y = op(w);
    y.register_hook(hooks::scale(0));
    slice(y, -1, 0, 1) *= 2;
    EXPECT_TRUE(near(grad({sum(y)}, {w})[0], {0, 0, 0, 0}));
    const Variable constant = [&] {
      const NoGrad no_grad;
      return op(w);
    }();
    constant += sum(w);
    EXPECT_FALSE(constant.stop_gradient());
  }
}

TEST(InPlace, AViewFromNoGradIsRefusedOnceItsBaseHasJoinedAGraph) {
  const Variable buffer = Tensor::zeros({2});
  const Variable hidden = [&] {
    const NoGrad no_grad;
    return slice(buffer, 0, 0, 1);
  }();
  hidden += 1;
  buffer += param({1, 1});
  EXPECT_ERROR(hidden *= 5, "inside NoGrad");
  EXPECT_TRUE(near(hidden, {2}));
  EXPECT_TRUE(hidden.stop_gradient());
}

TEST(InPlace, AStopOutlastsAWriteAndHidesNoneWhenItIsUndone) {
  const Variable x = param({1});
  Variable y = x * 1;
  Variable view = slice(y, 0, 0, 1);
  view.set_stop_gradient(true);
  y *= 3;
  EXPECT_TRUE(view.stop_gradient());
  view.set_stop_gradient(false);
  EXPECT_TRUE(near(grad({view}, {x})[0], {3}));

  y.set_stop_gradient(true);
  y += 5 * x;
  EXPECT_TRUE(y.stop_gradient());
  y.set_stop_gradient(false);
  EXPECT_TRUE(near(grad({y}, {x})[0], {5}));
}

TEST(InPlace, AnOverwrittenValueGetsAGradientOfZero) {
  const Variable x = param({1, 1});
  const Variable y = x * 2;
  in_place::fill(y, 0);
  backward({y}, {tensor({kInf, kNaN})});
  EXPECT_TRUE(near(x.grad(), {0, 0}));
}

TEST(InPlace, ALeafOnTheTargetsMemoryIsSavedAsItWas) {
  const Variable x = param({3});
  const Variable y = x * 1;
  Variable twin = y.detach();
  twin.set_stop_gradient(false);
  y *= twin;
  EXPECT_TRUE(near(grad({y}, {x}, {.create_graph = true})[0], {3}));
}

}  // namespace
}  // namespace reel::test
