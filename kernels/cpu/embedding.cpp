// Bags, a row at a time. A plain sum folds the table's rows where they lie, as a merge does. The
// others take rows that a lookup has gathered, and pass halves through buffers of one row. One
// thread takes a whole bag, in the order of its ids.

#include <algorithm>
#include <cmath>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/kernels/embedding.h>
#include <reel/kernels/formulas/masking.h>
#include <reel/tensor/internal/float_arrays.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/row_groups.h>

namespace reel::detail::cpu {
namespace {

void sum_bags(const BagProblem& p, bool takes_means) {
  // Where the table's rows have gaps, only those that are needed are copied.
  const bool gathers = p.in.shape()[1] > 1 && p.in.strides()[1] != 1;
  const RowSource source(gathers ? take_rows(p.in, p.bags.ids) : p.in);
  const std::span<const int64_t> ids = ids_of(p.bags.ids);
  const ScratchArray<RowRef> rows(std::ssize(ids) + 1);
  for (int64_t i = 0; i < std::ssize(ids); ++i)
    rows.data()[i] = {ids[i], source[gathers ? i : ids[i]]};
  sum_groups_into(p.out, p.in.dtype(), {rows.data(), ids.size()}, p.bags.starts, takes_means);
}

// Calls `body.operator()<V>(bag, buffers)`, where the buffers have room for two rows.
template <class T, class Body>
void for_each_bag(const BagProblem& p, const Body& body) {
  const int64_t width = p.in.shape()[1];
  const int64_t work = width * (1 + p.bags.ids.numel() / p.bags.count());
  parallel_for(p.bags.count(), grain_for(work), [&](int64_t begin, int64_t end) {
    const ScratchArray<T> buffers(2 * width);
    simd::vectorize<T>([&]<class V>() {
      for (int64_t bag = begin; bag < end; ++bag) body.template operator()<V>(bag, buffers.data());
    });
  });
}

void share_out_to_bags(const BagProblem& p) {
  const int64_t width = p.in.shape()[1];
  visit_real(widened(p.in.dtype()), [&]<class T>() {
    const FloatsIn<T> in(p.in);
    const FloatsOut<T> out(p.out);
    for_each_bag<T>(p, [&]<class V>(int64_t bag, T* buffer) {
      const V size = std::max<int64_t>(1, p.bags.starts[bag + 1] - p.bags.starts[bag]);
      const T* row = in.read(bag * width, width, buffer);
      T* shares = out.start(bag * width, buffer);
      simd::for_each_vector<V>(width, [&](auto at) { at.store(shares, at.load(row) / size); });
      out.finish(bag * width, width, shares);
    });
  });
}

void sum_weighted_bags(const BagProblem& p) {
  const int64_t width = p.in.shape()[1];
  visit_real(p.weights->dtype(), [&]<class T>() {
    const FloatsIn<T> rows(p.in);
    const FloatsOut<T> out(p.out);
    const T* weights = p.weights->data<T>();
    for_each_bag<T>(p, [&]<class V>(int64_t bag, T* buffers) {
      T* sum = out.start(bag * width, buffers);
      std::fill_n(sum, width, T{0});
      for (int64_t i = p.bags.starts[bag]; i < p.bags.starts[bag + 1]; ++i) {
        const T* row = rows.read(i * width, width, buffers + width);
        const V weight = weights[i];
        simd::for_each_vector<V>(width, [&](auto at) {
          at.store(sum, at.load(sum) + formulas::Weighted::value(at.load(row), weight));
        });
      }
      out.finish(bag * width, width, sum);
    });
  });
}

void differentiate_weighted_bags(const BagProblem& p, const Tensor& of_weights) {
  const int64_t width = p.in.shape()[1];
  visit_real(p.weights->dtype(), [&]<class T>() {
    const FloatsIn<T> rows(p.in);
    const FloatsIn<T> given(p.out);
    const T* weights = p.weights->data<T>();
    T* by_weight = of_weights.output_data<T>();
    for_each_bag<T>(p, [&]<class V>(int64_t bag, T* buffers) {
      const T* grad = given.read(bag * width, width, buffers);
      for (int64_t i = p.bags.starts[bag]; i < p.bags.starts[bag + 1]; ++i) {
        const V weight = weights[i];
        const T* row = rows.read(i * width, width, buffers + width);
        by_weight[i] = simd::sum<V>(width, [&](auto at) {
          return formulas::Weighted::grad_b(at.load(grad), Point<V>{at.load(row), weight, {}});
        });
      }
    });
  });
}

void mark_maxima_of_bags(const BagProblem& p) {
  const int64_t width = p.in.shape()[1];
  bool* is_maximum = p.out.output_data<bool>();
  visit_float(p.in.dtype(), [&]<class Element>() {
    const auto* x = static_cast<const Element*>(p.in.raw_data());
    const auto value = [&](int64_t i) -> Widened<Element> { return x[i]; };
    for (int64_t bag = 0; bag < p.bags.count(); ++bag) {
      const int64_t begin = p.bags.starts[bag] * width;
      const int64_t end = p.bags.starts[bag + 1] * width;
      for (int64_t top = begin; top < std::min(end, begin + width); ++top) {
        int64_t best = top;
        for (int64_t i = top + width; i < end && !std::isnan(value(best)); i += width) {
          if (!(value(i) <= value(best))) best = i;
        }
        is_maximum[best] = true;
      }
    }
  });
}

SelectedRows drop_rows_of_id(const SelectedRows& rows, int64_t id) {
  const Tensor places = places_without(id, rows.rows());
  if (places.numel() == rows.rows().numel()) return rows;
  return {rows.height(), take_rows(rows.rows(), places), take_rows(rows.values(), places)};
}

}  // namespace

extern const BagMethod kBagsByRows{
    "bags_by_rows",      nullptr,           sum_bags,
    share_out_to_bags,   sum_weighted_bags, differentiate_weighted_bags,
    mark_maxima_of_bags, drop_rows_of_id};

}  // namespace reel::detail::cpu
