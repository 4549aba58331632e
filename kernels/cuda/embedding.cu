// Bags, with a thread for each pack of a row. A plain sum is a merge's sum of groups. Padding is
// dropped by a merge too, so the host need not look at the ids.

#include <reel/backend/cuda/number.h>
#include <reel/backend/internal/visit.h>
#include <reel/kernels/embedding.h>
#include <reel/kernels/formulas/masking.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/cuda/views.h>

namespace reel::detail::gpu {
namespace {

Tensor starts_of_bags(const BagProblem& p) {
  return Tensor::borrow(p.bags.starts.data(), {p.bags.count() + 1}).to(p.in.device());
}

// A matrix of any float dtype that is computed in T.
template <class T>
struct BagRows {
  explicit BagRows(const Tensor& x)
      : first(const_cast<void*>(x.raw_data())), dtype(x.dtype()), width(x.shape()[1]) {}

  __device__ Pack<T> at(int64_t row, const RowPacks::Place& place) const {
    return load_floats<T>(dtype, first, row * width + place.column, place.count);
  }
  __device__ void set(int64_t row, const RowPacks::Place& place, const Pack<T>& pack) const {
    store_floats(dtype, first, row * width + place.column, place.count, pack);
  }

  void* first;
  DType dtype;
  int64_t width;
};

void sum_bags(const BagProblem& p, bool takes_means) {
  sum_groups_into(p.out, p.in.contiguous(), p.bags.ids.to(p.in.device()), starts_of_bags(p),
                  takes_means);
}

template <class T>
void share_out_as(const BagProblem& p) {
  const Tensor listed = starts_of_bags(p);
  const auto* starts = input<int64_t>(listed);
  const BagRows<T> in(p.in);
  const BagRows<T> out(p.out);
  const RowPacks packs(in.width);
  for_each(p.in.device(), packs.count_for(p.bags.count()), [=] __device__(int64_t pack) {
    const RowPacks::Place at = packs[pack];
    const int64_t size = starts[at.row + 1] - starts[at.row];
    const auto divisor = static_cast<T>(size > 1 ? size : 1);
    out.set(at.row, at, each([&](T x) { return x / divisor; }, in.at(at.row, at)));
  });
}

template <class T>
void weighted_sum_as(const BagProblem& p) {
  const Tensor listed = starts_of_bags(p);
  const auto* starts = input<int64_t>(listed);
  const T* weights = input<T>(*p.weights);
  const BagRows<T> rows(p.in);
  const BagRows<T> out(p.out);
  const RowPacks packs(rows.width);
  for_each(p.in.device(), packs.count_for(p.bags.count()), [=] __device__(int64_t pack) {
    const RowPacks::Place at = packs[pack];
    Pack<T> sum{};
    for (int64_t i = starts[at.row]; i < starts[at.row + 1]; ++i) {
      const Number<T> weight = weights[i];
      sum = sum + each([&](T x) { return formulas::Weighted::value(Number<T>(x), weight).value; },
                       rows.at(i, at));
    }
    out.set(at.row, at, sum);
  });
}

template <class T>
void weight_grads_as(const BagProblem& p, const Tensor& owners, const Tensor& of_weights) {
  const auto* bag_of = input<int64_t>(owners);
  const T* weights = input<T>(*p.weights);
  const BagRows<T> rows(p.in);
  const BagRows<T> grad(p.out);
  T* out = output<T>(of_weights);
  for_each_team(p.in.device(), owners.numel(), rows.width, [=] __device__(int64_t i, Team team) {
    const T sum = team.sum(rows.width, [&](int64_t column) {
      const RowPacks::Place at{i, column, 1};
      const Point<Number<T>> point{rows.at(i, at)[0], weights[i], 0};
      return formulas::Weighted::grad_b(Number<T>(grad.at(bag_of[i], at)[0]), point).value;
    });
    if (team.rank == 0) out[i] = sum;
  });
}

template <class T>
void mark_maxima_as(const BagProblem& p) {
  const Tensor listed = starts_of_bags(p);
  const auto* starts = input<int64_t>(listed);
  const BagRows<T> rows(p.in);
  bool* is_maximum = output<bool>(p.out);
  for_each(p.in.device(), p.bags.count() * rows.width, [=] __device__(int64_t item) {
    const RowPacks::Place at{item / rows.width, item % rows.width, 1};
    const int64_t end = starts[at.row + 1];
    int64_t best = starts[at.row];
    if (best == end) return;
    T largest = rows.at(best, at)[0];
    for (int64_t i = best + 1; i < end && !std::isnan(largest); ++i) {
      const T x = rows.at(i, at)[0];
      if (x <= largest) continue;
      largest = x;
      best = i;
    }
    is_maximum[best * rows.width + at.column] = true;
  });
}

void share_out_to_bags(const BagProblem& p) {
  visit_real(widened(p.in.dtype()), [&]<class T>() { share_out_as<T>(p); });
}

void sum_weighted_bags(const BagProblem& p) {
  visit_real(p.weights->dtype(), [&]<class T>() { weighted_sum_as<T>(p); });
}

void differentiate_weighted_bags(const BagProblem& p, const Tensor& of_weights) {
  const Tensor owners = p.bags.owners.to(p.in.device());
  visit_real(p.weights->dtype(), [&]<class T>() { weight_grads_as<T>(p, owners, of_weights); });
}

void mark_maxima_of_bags(const BagProblem& p) {
  visit_real(widened(p.in.dtype()), [&]<class T>() { mark_maxima_as<T>(p); });
}

SelectedRows drop_rows_of_id(const SelectedRows& rows, int64_t id) {
  return merge_as(rows.dtype(), {&rows, 1}, id);
}

}  // namespace

extern const BagMethod kBagsByPacks{
    "bags_by_packs",     nullptr,           sum_bags,
    share_out_to_bags,   sum_weighted_bags, differentiate_weighted_bags,
    mark_maxima_of_bags, drop_rows_of_id};

}  // namespace reel::detail::gpu
