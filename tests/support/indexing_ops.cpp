#include "support/op_table.h"

namespace reel::test {
namespace {

Tensor repeating_spots() { return ids({1, 0, 2, 1, 0, 0, 1, 2, 2}).reshape({3, 3}); }

// Two of every three elements.
Tensor striped_mask(const Shape& shape) {
  std::vector<bool> flags(shape.numel());
  for (size_t i = 0; i < flags.size(); ++i) flags[i] = i % 3 != 1;
  return Tensor::from(flags, shape);
}

Variable after_put(const Variable& x, const std::vector<Subscript>& subscripts,
                   const Variable& values, bool accumulate = false) {
  Variable copy = clone(x);
  copy.index_put(subscripts, values, accumulate);
  return copy;
}

OpRow scatter_reduce_row(const std::string& name, ScatterMode mode, int axis, bool include_self) {
  return {"scatter_reduce_" + name + (include_self ? "" : "_alone"),
          [=](const Variables& x) {
            return scatter_reduce(x[0], axis, repeating_spots(), x[1], mode, include_self);
          },
          {{{3, 3}, {3, 3}}, {{4, 4}, {3, 4}}}};
}

// For a result that has no gradient.
Variable times_mean(const Variable& x, const Variable& found) {
  return mean(x) * cast(to(found, x.device()), x.dtype());
}

Variable all_of(const Unique& found) {
  return concat({found.values.to(DType::i64), flatten(found.inverse), found.counts});
}

}  // namespace

std::vector<OpRow> indexing_ops() {
  const std::vector<Shapes> cubes{{{3, 3, 4}}, {{3, 4, 3}}};
  const std::vector<Shapes> with_row{{{3, 3, 2}, {2}}, {{3, 4, 2}, {}}};
  const std::vector<Shapes> with_source{{{3, 3}, {3, 3}}, {{4, 5}, {3, 4}}};
  std::vector<OpRow> rows{
      {"index_basic", OP(x[0].index({Slice{1}, newaxis, ellipsis, -2})), cubes},
      {"index_backwards", OP(x[0].index({Slice{.step = -1}, 1, Slice{-1, 0, -2}})), cubes},
      {"index_rows", OP(x[0].index({ids({2, -3, 2})})), {{{3}}, {{3, 2}}, {{4, 0}}}},
      {"index_together", OP(x[0].index({Slice{}, repeating_spots(), ids({-1, 0, 2})})), cubes},
      {"index_apart", OP(x[0].index({repeating_spots(), Slice{1}, ids({-1, 0, 2})})), cubes},
      {"index_mask", OP(x[0].index({striped_mask(x[0].shape().part(0, 2))})), cubes},
      {"index_put_basic", OP(after_put(x[0], {Slice{.step = 2}, -1}, x[1])), with_row},
      {"index_put_tensors", OP(after_put(x[0], {ids({2, 0}), ids({-1, 1})}, x[1])), with_row},
      {"index_put_mask", OP(after_put(x[0], {striped_mask(x[0].shape().part(0, 2))}, x[1])),
       with_row},
      {"index_put_accumulate", OP(after_put(x[0], {repeating_spots(), ids({1})}, x[1], true)),
       with_row},
      {"masked_select",
       OP(masked_select(x[0], striped_mask({2, 3}))),
       {{Shape{}}, {{2, 2, 3}}, {{0, 1, 3}}}},
      {"masked_scatter",
       OP(masked_scatter(x[0], striped_mask({3}), x[1])),
       {{{3}, {2}}, {{4, 3}, {2, 5}}, {{2, 1}, {4}}, {{0, 3}, {1}}}},
      {"scatter_source", OP(scatter(x[0], 1, ids({2, 0, 1, 2}).reshape({2, 2}), x[1])),
       with_source},
      {"scatter_number", OP(scatter(x[0], 0, repeating_spots(), 7)), {{{3, 3}}, {{4, 5}}}},
      {"index_add",
       OP(index_add(x[0], 1, ids({2, 0, 2}), x[1])),
       {{{2, 3}, {2, 3}}, {{2, 4, 2}, {2, 3, 2}}, {{0, 3}, {0, 3}}}},
      {"scatter_reduce_rows",
       OP(scatter_reduce(x[0], 1, ids({2, 0, 2}).reshape({3, 1}).expand(x[1].shape()), x[1],
                         ScatterMode::max)),
       {{{2, 4, 2}, {2, 3, 2}}, {{2, 3, 3}, {2, 3, 2}}}},
      {"bincount", OP(bincount(ids({3, 0, 3, 1, 3}), x[0], 6)), {{{5}}}},
      {"bincount_counts", OP(times_mean(x[0], bincount(ids({3, 0, 3, 1, 3}), 6))), {{{5}}}},
      {"nonzero", OP(times_mean(x[0], nonzero(relu(x[0])))), {{{3, 4}}}},
      {"searchsorted",
       OP(times_mean(x[0] + x[1], stack({searchsorted(sort(x[0]).values, x[1]),
                                         searchsorted(sort(x[0]).values, x[0], true)}))),
       {{{2, 5}, {2, 5}}}},
      {"unique", OP(times_mean(x[0], all_of(unique(floor(x[0]))))), {{{3, 4}}}},
      {"histc", OP(times_mean(x[0], histc(x[0], 6, -1.5, 1.5))), {{{3, 7}}}},
  };
  for (const auto& [name, mode] : {std::pair("sum", ScatterMode::sum),
                                   {"prod", ScatterMode::prod},
                                   {"mean", ScatterMode::mean},
                                   {"max", ScatterMode::max},
                                   {"min", ScatterMode::min}}) {
    rows.push_back(scatter_reduce_row(name, mode, 1, true));
    rows.push_back(scatter_reduce_row(name, mode, -1, false));
  }
  return rows;
}

}  // namespace reel::test
