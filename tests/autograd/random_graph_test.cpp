#include <algorithm>
#include <random>

#include "support/support.h"

namespace reel::test {
namespace {

Shape shape_of_all() { return {4, 3}; }
constexpr size_t kLeaves = 3;

enum class Kind {
  add,
  product,
  fan_in,
  view,
  transposed,
  rolled,
  broadcast,
  lookup,
  sparse_lookup,
  sparse_bag,
  write,
  recomputed,
  count
};

struct Instruction {
  Kind kind;
  size_t a, b;
  Tensor picks;  // Four row ids.

  bool reads_b() const {
    return kind == Kind::add || kind == Kind::product || kind == Kind::fan_in ||
           kind == Kind::rolled || kind == Kind::write || kind == Kind::recomputed;
  }
  bool is_sparse() const { return kind == Kind::sparse_lookup || kind == Kind::sparse_bag; }

  // Always a new variable of that shape.
  Variable run(const Variable& x, const Variable& y) const {
    switch (kind) {
      case Kind::add: return x + y;
      case Kind::product: return tanh(x * y);
      case Kind::fan_in: {
        Variable total = y;
        for (int i = 1; i <= 10; ++i) total = total + x / (i * i + 4);
        return total;
      }
      case Kind::view: return reshape(reshape(x, {2, 6}), shape_of_all());
      case Kind::transposed: return reshape(transpose(x, 0, 1), shape_of_all());
      case Kind::rolled: return concat({slice(x, 0, 1, 4), slice(y, 0, 0, 1)}, 0);
      case Kind::broadcast: return expand(slice(x, 0, 2, 3), shape_of_all());
      case Kind::lookup: return embedding(x, picks);
      case Kind::sparse_lookup: return embedding(x, picks, {.sparse = true});
      case Kind::sparse_bag:
        return embedding_bag(x, picks, ids({0, 2, 2, 3}), {.sparse = true, .padding_id = 0});
      case Kind::write: {
        const Variable whole = clone(x);
        Variable view = reshape(whole, shape_of_all());
        slice(whole, 1, 0, 2) *= sigmoid(slice(y, 1, 1, 3));
        return view;
      }
      default:
        return recompute([](const Variable& u, const Variable& v) { return sigmoid(u * tanh(v)); },
                         x, y);
    }
  }
};

struct Pass {
  std::vector<size_t> roots;
  Variables seeds;
};

// Its values are numbered: the leaves, and then the result of each instruction.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) : choices_(seed), numbers_(seed) {
    for (size_t i = 0; i < kLeaves; ++i) leaves_.emplace_back(draw());
    const size_t size = kLeaves + 1 + below(12);
    for (size_t made = kLeaves; made < size; ++made) {
      Ids picks(4);
      for (int64_t& id : picks) id = static_cast<int64_t>(below(4));
      program_.push_back({static_cast<Kind>(below(static_cast<size_t>(Kind::count))), below(made),
                          below(made), ids(picks)});
    }
    for (size_t i = 0; i < size; ++i) factors_.push_back(below(4) == 0 ? -0.5 : 1);
    for (size_t i = 0; i < size; ++i) is_hooked_.push_back(factors_[i] != 1 || below(3) == 0);
    passes_.resize(1 + below(3));
    for (Pass& pass : passes_) {
      pass.roots = {size - 1 - below(2)};
      for (size_t more = below(3); more > 0; --more) pass.roots.push_back(below(size));
      while (pass.seeds.size() < pass.roots.size()) pass.seeds.emplace_back(draw());
    }
  }

  void check() {
    const Variables eager = run_passes(Accumulator::eager);
    const Variables sorted = run_passes(Accumulator::sorted);
    const Variables values = evaluate(leaves_, [](size_t, const Variable& x) { return x; });
    for (size_t leaf = 0; leaf < kLeaves; ++leaf) {
      ASSERT_EQ(eager[leaf].defined(), passes_reaching(leaf) > 0);
      ASSERT_EQ(sorted[leaf].defined(), eager[leaf].defined());
      if (!eager[leaf].defined()) continue;
      EXPECT_EQ(eager[leaf].is_sparse(), !gets_dense_gradient(leaf));
      EXPECT_EQ(sorted[leaf].is_sparse(), eager[leaf].is_sparse());
      EXPECT_TRUE(near(sorted[leaf], values_of(eager[leaf]), 0));
      constexpr double kStep = 1e-6;
      const Variable direction = draw();
      const double slope =
          (loss(values, leaf, kStep * direction) - loss(values, leaf, -kStep * direction)) /
          (2 * kStep);
      EXPECT_TRUE(near(sum(to_dense(eager[leaf]) * direction), {slope}, 1e-6, 1e-7));
    }
  }

 private:
  size_t below(size_t count) { return choices_() % count; }
  Tensor draw() { return numbers_.randn(shape_of_all(), DType::f64); }

  // `finish(number, value)` gives what later instructions read.
  Variables evaluate(const Variables& leaves,
                     const std::function<Variable(size_t, Variable)>& finish) const {
    Variables values;
    for (const Variable& leaf : leaves) values.push_back(finish(values.size(), leaf));
    for (const Instruction& each : program_) {
      values.push_back(finish(values.size(), each.run(values[each.a], values[each.b])));
    }
    return values;
  }

  // Of all passes together. A hook that scales a gradient is like scaling the change of its value.
  double loss(const Variables& at_rest, size_t leaf, const Variable& nudge) const {
    Variables leaves = leaves_;
    leaves[leaf] = leaves[leaf] + nudge;
    const Variables values = evaluate(leaves, [&](size_t i, const Variable& x) {
      return at_rest[i] + factors_[i] * (x - at_rest[i]);
    });
    double total = 0;
    for (const Pass& pass : passes_) {
      for (size_t i = 0; i < pass.roots.size(); ++i)
        total += sum(values[pass.roots[i]] * pass.seeds[i]).item();
    }
    return total;
  }

  Variables run_passes(Accumulator accumulator) const {
    std::vector<int> hook_calls(factors_.size());
    std::vector<int> reduce_calls(kLeaves);
    Variables leaves;
    for (const Variable& leaf : leaves_) leaves.push_back(parameter(leaf.value()));
    const Variables values = evaluate(leaves, [&](size_t i, Variable x) {
      if (i < kLeaves) x.register_reduce_hook([&, i](Variable&) { ++reduce_calls[i]; });
      if (is_hooked_[i]) x.register_hook([&, i](const Variable&) { ++hook_calls[i]; });
      if (factors_[i] != 1) x.register_hook(hooks::scale(factors_[i]));
      return x;
    });
    for (const Pass& pass : passes_) {
      Variables roots;
      for (const size_t root : pass.roots) roots.push_back(values[root]);
      backward(roots, pass.seeds,
               {.retain_graph = &pass != &passes_.back(), .accumulator = accumulator});
    }
    for (size_t i = 0; i < values.size(); ++i)
      EXPECT_EQ(hook_calls[i], is_hooked_[i] ? passes_reaching(i) : 0) << i;
    Variables gradients;
    for (size_t i = 0; i < kLeaves; ++i) {
      EXPECT_EQ(reduce_calls[i], passes_reaching(i));
      gradients.push_back(leaves[i].grad());
    }
    return gradients;
  }

  bool reaches(const Pass& pass, size_t value) const {
    std::vector<bool> is_reached(factors_.size());
    for (const size_t root : pass.roots) is_reached[root] = true;
    for (size_t i = program_.size(); i-- > 0;) {
      if (!is_reached[kLeaves + i]) continue;
      is_reached[program_[i].a] = true;
      if (program_[i].reads_b()) is_reached[program_[i].b] = true;
    }
    return is_reached[value];
  }

  int64_t passes_reaching(size_t value) const {
    return std::ranges::count_if(passes_, [&](const Pass& pass) { return reaches(pass, value); });
  }

  bool gets_dense_gradient(size_t leaf) const {
    for (size_t i = 0; i < program_.size(); ++i) {
      const Instruction& user = program_[i];
      const bool reads_it = user.a == leaf || (user.reads_b() && user.b == leaf);
      if (reads_it && !user.is_sparse() && passes_reaching(kLeaves + i) > 0) return true;
    }
    return std::ranges::any_of(
        passes_, [&](const Pass& pass) { return std::ranges::count(pass.roots, leaf) > 0; });
  }

  std::mt19937_64 choices_;
  Generator numbers_;
  Variables leaves_;
  std::vector<Instruction> program_;
  std::vector<double> factors_;  // By which each value's hook scales its gradient.
  std::vector<bool> is_hooked_;
  std::vector<Pass> passes_;
};

TEST(RandomGraphs, BothAccumulatorsMatchFiniteDifferencesAndEachHookFiresOnceAPass) {
  for (uint64_t seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    RandomGraph(seed).check();
  }
}

}  // namespace
}  // namespace reel::test
