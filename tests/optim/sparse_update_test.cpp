#include <cmath>

#include "support/support.h"

namespace reel::test {
namespace {

using namespace optim;
using MakeOptimizer = std::function<Optimizer(const Variable&, const Options&)>;

template <class UpdateRule>
MakeOptimizer by(UpdateRule rule) {
  return
      [rule](const Variable& p, const Options& options) { return Optimizer({p}, rule, options); };
}

Variable add_cube(const Variable& p, const Variable& g) { return g + 0.1 * pow(p, 3); }

void for_each_setting(const std::function<void(const MakeOptimizer&, const Options&)>& body) {
  const std::vector rules{by(SGD{}), by(Momentum{.nesterov = true}),
                          by(Adagrad{.initial_accumulator = 0.1}), by(Adam{.amsgrad = true})};
  const std::vector<Clip> clips{
      {}, ClipByValue{-0.5, 0.7}, ClipByValue{0.1, 0.7}, ClipByNorm{2}, ClipByGlobalNorm{2}};
  const std::vector<Regularizer> regularizers{
      {}, L1Decay{0.1}, L2Decay{0.1}, CustomRegularizer{add_cube}};
  int count = 0;
  for (const MakeOptimizer& rule : rules) {
    for (const Clip& clip : clips) {
      for (const Regularizer& regularizer : regularizers) {
        SCOPED_TRACE(testing::Message() << "setting " << count++);
        body(rule, {.lr = 0.1, .clip = clip, .regularizer = regularizer});
      }
    }
  }
}

// Of a table of ones with one column.
Variable after_a_step(const SelectedRows& gradient, const MakeOptimizer& make,
                      const Options& options) {
  Variable table = parameter(Tensor::ones(gradient.shape()));
  table.set_grad(gradient);
  make(table, options).step();
  return table;
}

TEST(SparseUpdate, RepeatsAreMergedBeforeAClipOrARule) {
  const SelectedRows twice = column_rows(2, {0, 0}, {3, 4});
  EXPECT_TRUE(near(after_a_step(twice, by(SGD{}), {.lr = 0.1, .clip = ClipByNorm{1}}), {0.9, 1}));
  EXPECT_TRUE(
      near(after_a_step(twice, by(SGD{}), {.lr = 0.1, .clip = ClipByValue{-5, 5}}), {0.5, 1}));

  Variable table = parameter(Tensor::ones({2, 1}));
  table.set_grad(twice);
  Optimizer optimizer({table}, Adagrad{}, {.lr = 0.1, .clip = ClipByGlobalNorm{100}});
  EXPECT_EQ(optimizer.step().grad_norm, 7);
  EXPECT_TRUE(near(optimizer.slot(table, "moment"), {49, 0}));
  EXPECT_TRUE(near(table, {0.9, 1}));
  EXPECT_TRUE(has_rows(table.grad(), {0}, {7}));
}

TEST(SparseUpdate, AbsentRowsDecayOnlyIfItIsExact) {
  Options options{.lr = 0.1, .regularizer = L2Decay{0.5}};
  EXPECT_TRUE(near(after_a_step(column_rows(2, {0}, {1}), by(SGD{}), options), {0.85, 0.95}));
  options.sparse = SparseUpdate::lazy;
  EXPECT_TRUE(near(after_a_step(column_rows(2, {0}, {1}), by(SGD{}), options), {0.85, 1}));
}

TEST(SparseUpdate, ExactMatchesTheDenseGradient) {
  for_each_setting([](const MakeOptimizer& make, const Options& options) {
    Generator generator(1);
    for (const Shape& shape : {Shape{5}, {1000, 19}, {4, 2, 4200}}) {
      const Tensor initial = generator.randn(shape, DType::f64);
      Variable sparse = parameter(initial);
      Variable dense = parameter(initial);
      Optimizer of_sparse = make(sparse, options);
      Optimizer of_dense = make(dense, options);
      const int64_t last = shape[0] - 1;
      for (const Ids& rows : {Ids{last, 0, last}, Ids{}, Ids{1, last / 2}}) {
        Shape listed = shape;
        listed[0] = std::ssize(rows);
        sparse.set_grad(SelectedRows(shape[0], ids(rows), generator.randn(listed, DType::f64)));
        dense.set_grad(to_dense(sparse.grad()));
        of_sparse.step();
        of_dense.step();
      }
      EXPECT_LT(max(abs(sparse - dense)).item(), 1e-13);
    }
  });
}

TEST(SparseUpdate, LazyTreatsTheListedRowsAsATableOfTheirOwn) {
  for_each_setting([](const MakeOptimizer& make, Options options) {
    options.sparse = SparseUpdate::lazy;
    Generator generator(2);
    const Tensor order = generator.randperm(1000);
    const Tensor listed = order.slice(0, 0, 600);
    const Tensor others = order.slice(0, 600, 1000);
    const Tensor initial = generator.randn({1000, 19}, DType::f64);
    Variable table = parameter(initial);
    Variable rows = parameter(take_rows(initial, listed));
    Optimizer of_table = make(table, options);
    Optimizer of_rows = make(rows, options);
    for (int step = 0; step < 2; ++step) {
      rows.set_grad(generator.randn(rows.shape(), DType::f64));
      table.set_grad(SelectedRows(1000, listed, rows.grad().value()));
      of_table.step();
      of_rows.step();
    }
    EXPECT_LT(max(abs(index_select(table, 0, listed) - rows)).item(), 1e-13);
    EXPECT_TRUE(same_bits(index_select(table, 0, others), take_rows(initial, others)));
  });
}

TEST(SparseUpdate, TheCountOfLazyUpdatesBelongsToTheWholeTable) {
  Variable table = parameter(Tensor::ones({2, 1}));
  Optimizer optimizer({table}, Adam{}, {.lr = 0.1, .sparse = SparseUpdate::lazy});
  for (const int64_t row : {0, 1}) {
    table.set_grad(column_rows(2, {row}, {1}));
    optimizer.step();
  }
  EXPECT_TRUE(near(table, {0.9, 1 - 0.1 * (0.1 / 0.19) / std::sqrt(0.001 / 0.001999)}));
}

// A visit would flush the denormal number to zero.
TEST(SparseUpdate, ExactDoesNotVisitRowsThatCannotChange) {
  for (const MakeOptimizer& make : {by(SGD{}), by(Adagrad{})}) {
    Variable table = parameter(tensor({1, 1e-40}, {2, 1}));
    table.set_grad(column_rows(2, {0}, {1}));
    make(table, {.lr = 0.1, .clip = ClipByValue{-2, 2}}).step();
    EXPECT_TRUE(near(table, {0.9, 1e-40}, 1e-4));
  }
}

TEST(SparseUpdate, SameBitsOnAnyThreadCountAndInstructionSet) {
  Generator generator(3);
  const SelectedRows gradient(9000, generator.randperm(9000).slice(0, 0, 3000),
                              generator.randn({3000, 33}));
  for (const SparseUpdate sparse : {SparseUpdate::exact, SparseUpdate::lazy}) {
    const auto step = [&](const Clip& clip) {
      return after_a_step(gradient, by(Adam{}),
                          {.clip = clip, .regularizer = L1Decay{0.1}, .sparse = sparse});
    };
    expect_same_on_any_thread_count([&] { return Variables{step(ClipByGlobalNorm{1})}; });
    const Variable expected = step(ClipByValue{-1, 1});
    for_each_instruction_set([&] { EXPECT_TRUE(same_bits(step(ClipByValue{-1, 1}), expected)); });
  }
}

}  // namespace
}  // namespace reel::test
