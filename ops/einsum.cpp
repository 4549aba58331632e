#include <reel/ops/einsum.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include <reel/autograd/internal/primitives.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/equation.h>
#include <reel/ops/matmul.h>
#include <reel/ops/reduce.h>
#include <reel/ops/shapes.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

// The search for the best order takes 3^n steps.
constexpr size_t kMostOperandsSearched = 8;

LabelList those_in(LabelList labels, const LabelSet& wanted) {
  std::erase_if(labels, [&](int label) { return !wanted[label]; });
  return labels;
}

LabelList chained(std::initializer_list<LabelList> lists) {
  LabelList all;
  for (const LabelList& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Variable reshaped(const Variable& x, const Shape& shape) {
  return x.shape() == shape ? x : reshape(x, shape);
}

// An operand or a product of some, with a label for each axis.
struct Labelled {
  // Without axes of size 1, so that nothing is left to broadcast, and with each label once.
  static Labelled simplified(const Variable& operand, const LabelList& labels) {
    Labelled term;
    Shape shape;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (operand.shape()[axis] == 1) continue;
      shape.push_back(operand.shape()[axis]);
      term.labels.push_back(labels[axis]);
    }
    term.value = reshaped(operand, shape);
    for (const int label : labels) {
      while (std::ranges::count(term.labels, label) > 1) term.take_diagonal(label);
    }
    return term;
  }

  int axis_with(int label) const {
    return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
  }
  Axes axes_with(const LabelList& some) const {
    LabelList axes;
    for (const int label : some) axes.push_back(axis_with(label));
    return Axes(std::span<const int>(axes));
  }

  void take_diagonal(int label) {
    const int first = axis_with(label);
    labels.erase(labels.begin() + first);
    const int second = axis_with(label);
    labels.erase(labels.begin() + second);
    labels.push_back(label);
    value = diagonal(value, 0, first, second + 1);
  }

  void sum_all_but(const LabelSet& kept) {
    const LabelList summed = those_in(labels, ~kept);
    if (summed.empty()) return;
    value = sum(value, axes_with(summed));
    labels = those_in(labels, kept);
  }

  // With its axes in that order, which may have other labels too, and then reshaped.
  Variable arranged(const LabelList& order, const Shape& shape) const {
    const LabelList own = those_in(order, set_of(labels));
    return reshaped(own == labels ? value : permute(value, axes_with(own)), shape);
  }

  Variable value;
  LabelList labels;
};

class Contraction {
 public:
  Contraction(const Equation& equation, std::span<const Variable> operands) : equation_(equation) {
    for (size_t i = 0; i < operands.size(); ++i)
      terms_.push_back(Labelled::simplified(operands[i], equation.inputs[i]));
    for (size_t i = 0; i < terms_.size(); ++i) terms_[i].sum_all_but(needed_without(i, i));
  }

  Variable run() {
    while (terms_.size() > kMostOperandsSearched) multiply_cheapest_pair();
    const Labelled all = product_of(best_splits(), (1U << terms_.size()) - 1);
    return all.arranged(equation_.output, equation_.shape_of(equation_.output));
  }

 private:
  // Of a subset of the terms, which has a bit for each.
  struct Split {
    LabelSet own, kept;  // The labels that its terms have, and that their product has.
    double cost = 0;
    unsigned first_part = 0;
  };

  LabelSet needed_without(size_t first, size_t second) const {
    LabelSet needed = set_of(equation_.output);
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != first && i != second) needed |= set_of(terms_[i].labels);
    }
    return needed;
  }

  // The multiplications of a product over `all`. It has no end if no tensor can hold the result.
  double cost_of(const LabelSet& all, const LabelSet& kept) const {
    if (kept.count() > kMaxRank) return INFINITY;
    double count = 1;
    for (uint64_t bits = all.to_ullong(); bits != 0; bits &= bits - 1)
      count *= static_cast<double>(equation_.sizes[std::countr_zero(bits)]);
    return count;
  }

  void multiply_cheapest_pair() {
    std::tuple<double, size_t, size_t> best{INFINITY, 0, 1};
    for (size_t j = 1; j < terms_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const LabelSet all = set_of(terms_[i].labels) | set_of(terms_[j].labels);
        if (cost_of(all, {}) >= std::get<0>(best)) continue;
        best = std::min(best, {cost_of(all, all & needed_without(i, j)), i, j});
      }
    }
    const auto [cost, i, j] = best;
    terms_[i] = product(terms_[i], terms_[j], needed_without(i, j));
    terms_.erase(terms_.begin() + static_cast<int64_t>(j));
  }

  // For each subset, the cheapest way to multiply it as two parts.
  ScratchVector<Split> best_splits() const {
    ScratchVector<Split> splits(size_t{1} << terms_.size());
    const unsigned all = splits.size() - 1;
    for (unsigned set = 1; set <= all; ++set)
      splits[set].own = splits[set & (set - 1)].own | set_of(terms_[std::countr_zero(set)].labels);
    for (unsigned set = 1; set <= all; ++set) {
      Split& split = splits[set];
      split.kept = split.own & (splits[all ^ set].own | set_of(equation_.output));
      const unsigned but_last = set ^ std::bit_floor(set);
      for (unsigned part = but_last; part != 0; part = (part - 1) & but_last) {
        const Split& a = splits[part];
        const Split& b = splits[set ^ part];
        const double cost = a.cost + b.cost + cost_of(a.kept | b.kept, split.kept);
        if (part == but_last || cost < split.cost) {
          split.cost = cost;
          split.first_part = part;
        }
      }
    }
    return splits;
  }

  Labelled product_of(const ScratchVector<Split>& splits, unsigned set) const {
    if (std::has_single_bit(set)) return terms_[std::countr_zero(set)];
    const Labelled first = product_of(splits, splits[set].first_part);
    return product(first, product_of(splits, set ^ splits[set].first_part), splits[set].kept);
  }

  // A label that only one of them has is among those that are kept.
  Labelled product(const Labelled& a, const Labelled& b, const LabelSet& kept) const {
    const LabelSet in_a = set_of(a.labels);
    const LabelSet in_b = set_of(b.labels);
    const LabelList batch = those_in(a.labels, in_b & kept);
    const LabelList inner = those_in(a.labels, in_b & ~kept);
    const LabelList rows = those_in(a.labels, ~in_b);
    const LabelList columns = those_in(b.labels, ~in_a);
    // The order of the output, where swapping gives it, spares later ops a transposed input.
    if (!rows.empty() && !columns.empty() && place_in_output(columns[0]) < place_in_output(rows[0]))
      return product(b, a, kept);
    const LabelList labels = chained({batch, rows, columns});
    if (labels.size() > kMaxRank) {
      fail("einsum: a product on the way has {} axes; a tensor has at most {}", labels.size(),
           kMaxRank);
    }
    if (inner.empty()) return {aligned(a, labels) * aligned(b, labels), labels};

    const auto count = [&](const LabelList& some) { return equation_.shape_of(some).numel(); };
    // Batch axes stay apart where they can, as joining strided ones would copy them.
    const Shape front =
        batch.size() + 2 <= kMaxRank ? equation_.shape_of(batch) : Shape{count(batch)};
    const Variable matrices = matmul(
        a.arranged(chained({batch, rows, inner}), extended(front, {count(rows), count(inner)})),
        b.arranged(chained({batch, inner, columns}),
                   extended(front, {count(inner), count(columns)})));
    return {reshaped(matrices, equation_.shape_of(labels)), labels};
  }

  int64_t place_in_output(int label) const {
    return std::ranges::find(equation_.output, label) - equation_.output.begin();
  }

  // With an axis of size 1 for each of the labels that it lacks.
  Variable aligned(const Labelled& term, const LabelList& labels) const {
    const LabelSet own = set_of(term.labels);
    Shape shape;
    for (const int label : labels) shape.push_back(own[label] ? equation_.sizes[label] : 1);
    return term.arranged(labels, shape);
  }

  const Equation& equation_;
  ScratchVector<Labelled> terms_;
};

}  // namespace
}  // namespace detail

Variable einsum(std::string_view equation, const std::vector<Variable>& operands) {
  if (operands.empty()) detail::fail("einsum: there are no operands; it needs at least one");
  detail::ScratchVector<const Variable*> inputs;
  for (const Variable& operand : operands) inputs.push_back(&operand);
  detail::require_dense("einsum", detail::Inputs<>(inputs));
  for (const Variable& operand : operands) detail::require_float("einsum", operand.value());
  detail::result_dtype("einsum", Precision::low, inputs);
  const detail::Equation parsed(equation, operands);
  if (operands.size() == 1) {
    const std::array own{reshape(operands[0], operands[0].shape())};
    const Variable result = detail::Contraction(parsed, own).run();
    return result.value().shares_storage_with(operands[0].value()) ? result
                                                                   : detail::as_own_result(result);
  }
  detail::ScratchVector<Variable> factors;
  for (const Variable& operand : operands) factors.push_back(autocast(operand));
  const detail::WithoutAutocast in_their_dtype;
  return detail::as_own_result(detail::Contraction(parsed, factors).run());
}

}  // namespace reel
