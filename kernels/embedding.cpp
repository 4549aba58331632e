#include <reel/kernels/embedding.h>

#include <algorithm>

#include <reel/backend/internal/visit.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/indexing.h>

namespace reel::detail {

namespace cpu {
extern const BagMethod kBagsByRows;
}
namespace gpu {
extern const BagMethod kBagsByPacks;
}

template <>
Methods<BagMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kBagsByPacks>;
  }
  return kMethodList<cpu::kBagsByRows>;
}

namespace {

const BagMethod& bag_method(const BagProblem& problem) {
  return choose_method<BagMethod>(problem.in.device(), problem);
}

Tensor one_row_a_bag(const Bags& bags, const Tensor& like, DType dtype) {
  return Tensor::empty({bags.count(), like.shape()[1]}, dtype, like.device());
}

}  // namespace

Tensor places_without(int64_t padding_id, const Tensor& ids) {
  const std::span<const int64_t> all = ids_of(ids);
  const Tensor places = Tensor::empty_like(ids);
  auto* kept = places.output_data<int64_t>();
  int64_t count = 0;
  for (int64_t place = 0; place < std::ssize(all); ++place) {
    if (all[place] != padding_id) kept[count++] = place;
  }
  TensorAccess::freeze(places);
  return places.slice(0, 0, count);
}

Bags::Bags(const Tensor& all, int64_t padding_id, int64_t count,
           FunctionRef<int64_t(int64_t)> offset_of)
    : places(padding_id == kNoPadding ? Tensor() : places_without(padding_id, all)),
      ids(places.defined() && places.numel() < all.numel() ? take_rows(all, places) : all),
      owners(Tensor::empty_like(ids)),
      starts(count + 1, ids.numel()) {
  auto* owner = owners.output_data<int64_t>();
  const std::span<const int64_t> kept = places.defined() ? ids_of(places) : std::span<int64_t>();
  for (int64_t bag = count - 1; bag >= 0; --bag) {
    const int64_t offset = offset_of(bag);
    int64_t start = places.defined() ? starts[bag + 1] : offset;
    while (places.defined() && start > 0 && kept[start - 1] >= offset) --start;
    std::fill(owner + start, owner + starts[bag + 1], bag);
    starts[bag] = start;
  }
  TensorAccess::freeze(ids);
  TensorAccess::freeze(owners);
}

Tensor bag_sums(const Tensor& table, const Bags& bags, bool takes_means) {
  Tensor sums = one_row_a_bag(bags, table, table.dtype());
  const BagProblem problem{bags, table, sums};
  if (sums.numel() > 0) bag_method(problem).sum(problem, takes_means);
  return sums;
}

Tensor shared_among_bags(const Tensor& x, const Bags& bags) {
  const Tensor packed = x.contiguous();
  Tensor shares = Tensor::empty_like(packed);
  const BagProblem problem{bags, packed, shares};
  if (shares.numel() > 0) bag_method(problem).share_out(problem);
  return shares;
}

Tensor weighted_bag_sums(const Tensor& rows, const Tensor& weights, const Bags& bags, DType dtype) {
  const Tensor packed = rows.contiguous();
  const Tensor factors = weights.to(widened(rows.dtype())).contiguous();
  Tensor sums = one_row_a_bag(bags, rows, dtype);
  const BagProblem problem{bags, packed, sums, &factors};
  if (sums.numel() > 0) bag_method(problem).weighted_sum(problem);
  return sums;
}

Tensor bag_weight_grads(const Tensor& grad, const Tensor& rows, const Tensor& weights,
                        const Bags& bags) {
  const Tensor packed = rows.contiguous();
  const Tensor given = grad.contiguous();
  const Tensor factors = weights.to(widened(rows.dtype())).contiguous();
  const Tensor of_weights = Tensor::zeros_like(factors);
  const BagProblem problem{bags, packed, given, &factors};
  if (rows.numel() > 0) bag_method(problem).weight_grads(problem, of_weights);
  return of_weights.to(weights.dtype());
}

Tensor bag_maxima(const Tensor& rows, const Bags& bags) {
  const Tensor packed = rows.contiguous();
  Tensor mask = Tensor::zeros(rows.shape(), DType::boolean, rows.device());
  const BagProblem problem{bags, packed, mask};
  if (mask.numel() > 0) bag_method(problem).mark_maxima(problem);
  return mask;
}

SelectedRows rows_without(const SelectedRows& rows, int64_t id) {
  return methods_on<BagMethod>(rows.device()).back()->without_id(rows, id);
}

}  // namespace reel::detail
