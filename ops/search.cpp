#include <reel/ops/search.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include <reel/autograd/internal/primitives.h>
#include <reel/kernels/places.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/fuse.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/spots.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>
#include <reel/ops/sort.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/numbers.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

// For an op that has no gradient, and so no inputs on the tape.
const Tensor& searched_values(const char* op, const Variable& x, size_t input = 0) {
  require_dense(op, x, input);
  note_read(x.value());
  return x.value();
}

// Of an i64 vector whose elements are all in [0, size).
Tensor occurrences_of(const Tensor& labels, int64_t size) {
  Tensor counts = Tensor::zeros({size}, DType::i64, labels.device());
  combine_at(counts, {0, labels}, repeated_number("bincount", 1, labels.shape(), counts),
             Combine::add);
  return counts;
}

// Integers that lie close together need no sort.
Unique unique_by_counting(const Tensor& labels, int64_t size) {
  const Tensor counts = occurrences_of(labels, size);
  const Tensor occurs = counts.to(DType::boolean);
  const Tensor found = true_positions(occurs);
  return {found, pick_along(cumsum(occurs, 0) - 1, 0, labels), pick_along(counts, 0, found)};
}

// Others can be the ids of rows, which merge by a radix sort.
Unique unique_by_merging(const Tensor& labels, int64_t size) {
  const Tensor ones = Tensor::ones(labels.shape(), DType::f64, labels.device());
  const SelectedRows found = SelectedRows(size, labels, ones).merged();
  return {found.rows(), ranks_among(found.rows(), labels, false), found.values().to(DType::i64)};
}

Unique unique_by_sorting(const Tensor& flat) {
  const int64_t size = flat.numel();
  const auto [ascending, order] = sort(flat);
  const Tensor& sorted = ascending.value();
  // True at the start of each run of equals, and past the end.
  const Tensor is_edge = Tensor::ones({size + 1}, DType::boolean, flat.device());
  is_edge.slice(0, 1, size).copy_from(sorted.slice(0, 1, size) != sorted.slice(0, 0, -1));
  const Tensor edges = true_positions(is_edge);
  const Tensor starts = edges.slice(0, 0, -1);
  const Tensor inverse = Tensor::empty_like(order);
  combine_at(inverse, {0, order, {}, true}, cumsum(is_edge.slice(0, 0, size), 0) - 1,
             Combine::assign);
  return {pick_along(sorted, 0, starts), inverse, edges.slice(0, 1, edges.numel()) - starts};
}

Unique unique_in_vector(const Tensor& flat) {
  if (flat.numel() == 0) {
    return {flat.clone(), Tensor::empty({0}, DType::i64, flat.device()),
            Tensor::empty({0}, DType::i64, flat.device())};
  }
  if (is_floating(flat.dtype())) return unique_by_sorting(flat);
  const auto least = min(flat).item<int64_t>();
  const uint64_t spread = static_cast<uint64_t>(max(flat).item<int64_t>()) - least;
  if (spread >= kMostTensorElements) return unique_by_sorting(flat);
  const int64_t size = static_cast<int64_t>(spread) + 1;
  const auto method = size / 4 < flat.numel() ? unique_by_counting : unique_by_merging;
  Unique found = method(flat.to(DType::i64) - least, size);
  found.values = cast(found.values + least, flat.dtype());
  return found;
}

// Checks the labels.
int64_t bins_for(const Variable& labels, int64_t minlength) {
  const Tensor& given = searched_values("bincount", labels);
  if (given.rank() != 1 || is_floating(given.dtype()) || given.dtype() == DType::boolean) {
    fail("bincount: the labels are {} {}; they must be a vector of integers", given.dtype(),
         given.shape());
  }
  if (minlength < 0) fail("bincount: minlength is {}; it must not be negative", minlength);
  if (given.numel() == 0) return minlength;
  const auto least = min(given).item<int64_t>();
  const auto largest = max(given).item<int64_t>();
  if (least < 0 || largest >= kMostTensorElements)
    fail("bincount: the labels run from {} to {}; they must be in [0, 2^59)", least, largest);
  return std::max(minlength, largest + 1);
}

std::pair<double, double> histogram_range(const Tensor& x, double low, double high) {
  if (low == high && x.numel() > 0) {
    low = min(x).item();
    high = max(x).item();
  }
  if (low != high) return {low, high};
  return {std::min(low - 1, std::nextafter(low, -DBL_MAX)),
          std::max(high + 1, std::nextafter(high, DBL_MAX))};
}

}  // namespace
}  // namespace detail

Tensor nonzero(const Variable& x) {
  const Tensor& values = detail::searched_values("nonzero", x);
  return detail::true_coordinates(values.dtype() == DType::boolean ? values : values != 0);
}

Tensor searchsorted(const Variable& sorted, const Variable& values, bool right) {
  constexpr const char* kOp = "searchsorted";
  const Tensor& rows = detail::searched_values(kOp, sorted);
  const Tensor& wanted = detail::searched_values(kOp, values, 1);
  detail::require_same_device(kOp, rows, wanted);
  const DType dtype = detail::mixed_dtype(kOp, rows, wanted);
  if (rows.rank() != 1 &&
      (rows.rank() == 0 || wanted.rank() == 0 ||
       detail::leading(rows.shape(), 1) != detail::leading(wanted.shape(), 1))) {
    detail::fail(
        "searchsorted: got sorted rows {} and values {}; the first must be a vector, or the two "
        "must differ only in their last axis",
        rows.shape(), wanted.shape());
  }
  return detail::ranks_among(rows.to(dtype), wanted.to(dtype), right);
}

Tensor searchsorted(const Variable& sorted, Scalar value, bool right) {
  detail::require_dense("searchsorted", sorted);
  return searchsorted(sorted, detail::repeated_number("searchsorted", value, {}, sorted), right);
}

Unique unique(const Variable& x) {
  const Tensor& values = detail::searched_values("unique", x);
  Unique found = detail::unique_in_vector(values.reshape({values.numel()}));
  found.inverse = found.inverse.reshape(values.shape());
  return found;
}

Tensor bincount(const Variable& labels, int64_t minlength) {
  const int64_t bins = detail::bins_for(labels, minlength);
  return detail::occurrences_of(labels.value().to(DType::i64), bins);
}

Variable bincount(const Variable& labels, const Variable& weights, int64_t minlength) {
  constexpr const char* kOp = "bincount";
  detail::require_dense(kOp, weights, 1);
  detail::require_float(kOp, weights.value());
  const int64_t bins = detail::bins_for(labels, minlength);
  if (weights.shape() != labels.shape()) {
    detail::fail("bincount: got weights {} for labels {}; each label needs one", weights.shape(),
                 labels.shape());
  }
  Tensor positions = detail::brought_to(kOp, weights.value(), labels.value().to(DType::i64));
  if (!weights.stop_gradient()) positions = positions.clone();
  return detail::written_at(kOp, detail::repeated_number(kOp, 0, {bins}, weights), {0, positions},
                            weights, detail::Combine::add);
}

Tensor histc(const Variable& x, int64_t bins, double min, double max) {
  const Tensor& values = detail::searched_values("histc", x);
  if (bins < 1 || bins > int64_t{1} << 53)
    detail::fail("histc: got {} bins; there must be from 1 to 2^53", bins);
  const std::pair range = detail::histogram_range(values, min, max);
  const auto count = static_cast<double>(bins);
  if (range.first > range.second || !std::isfinite((range.second - range.first) * count)) {
    detail::fail(
        "histc: the range is [{}, {}]; it must ascend, and its width times the bins must be finite",
        range.first, range.second);
  }

  // As in PyTorch, f32 finds its bins in f32, wherever that can tell them apart.
  const DType counted = is_floating(values.dtype()) ? detail::widened(values.dtype()) : DType::i64;
  const auto in_f32 = [](double bound) { return detail::rounded_to(DType::f32, bound); };
  const double narrow_width = in_f32(in_f32(range.second) - in_f32(range.first));
  const bool is_narrow = counted == DType::f32 && bins < 1 << 24 && narrow_width >= FLT_MIN &&
                         narrow_width * count <= FLT_MAX;
  const double width = is_narrow ? narrow_width : range.second - range.first;
  // What is left out goes to one more bin.
  const detail::Fused bin_of(
      [&](auto value) {
        const auto bin = minimum((value - range.first) * count / width, count - 1);
        return where((value >= range.first) & (value <= range.second), bin, count);
      },
      "histc");
  const Tensor flat = values.reshape({values.numel()}).to(is_narrow ? DType::f32 : DType::f64);
  const Tensor labels = cast(bin_of(flat), DType::i64);
  return detail::occurrences_of(labels, bins + 1).slice(0, 0, bins).to(counted);
}

}  // namespace reel
