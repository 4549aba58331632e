#include <reel/kernels/scans.h>

#include <reel/backend/internal/visit.h>

namespace reel::detail {

namespace cpu {
extern const ScanMethod kScanLines;
}
namespace gpu {
extern const ScanMethod kScanLines;
}

template <>
Methods<ScanMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kScanLines>;
  }
  return kMethodList<cpu::kScanLines>;
}

namespace {

// `run(method, scan, result)` fills a result that lies as the scanned tensor does.
Tensor scanned(const Tensor& x, int axis, DType dtype, const auto& run) {
  Tensor result = empty_as(x, dtype);
  if (x.numel() == 0) return result;
  const AxisOrder order = AxisOrder::of(x);
  const Tensor gapless = laid_out_in(order, x);
  const Scan scan{gapless, {gapless, AxisSet().set(axis), order}};
  run(choose_method<ScanMethod>(x.device(), scan), scan, result);
  return result;
}

Tensor with_integers_widened(const Tensor& x) {
  return is_floating(x.dtype()) || x.dtype() == DType::i64 ? x : copy_in_order(x, DType::i64);
}

}  // namespace

Tensor running_sums(const Tensor& x, int axis, bool is_backwards, DType dtype) {
  return scanned(x, axis, dtype,
                 [&](const ScanMethod& method, const Scan& scan, const Tensor& out) {
                   method.cumsum(scan, is_backwards, out);
                 });
}

Tensor running_products(const Tensor& x, int axis, DType dtype) {
  return scanned(with_integers_widened(x), axis, dtype,
                 [](const ScanMethod& method, const Scan& scan, const Tensor& out) {
                   method.cumprod(scan, out);
                 });
}

Tensor record_positions(const Tensor& x, int axis, bool seeks_minimum) {
  return scanned(with_integers_widened(x), axis, DType::i64,
                 [&](const ScanMethod& method, const Scan& scan, const Tensor& out) {
                   method.find_records(scan, seeks_minimum, out);
                 });
}

Tensor linear_recurrence(const Tensor& links, const Tensor& terms, int axis, bool is_backwards,
                         const Tensor& scales) {
  const auto alike = [order = AxisOrder::of(links)](const Tensor& x) {
    return x.defined() ? laid_out_in(order, x) : x;
  };
  return scanned(links, axis, links.dtype(),
                 [&](const ScanMethod& method, const Scan& scan, const Tensor& out) {
                   method.recur(scan, alike(terms), alike(scales), is_backwards, out);
                 });
}

Tensor line_products(const Tensor& x, AxisSet axes, const Shape& result) {
  if (x.numel() == 0) return Tensor::ones(result, widened(x.dtype()), x.device());
  const AxisOrder order = AxisOrder::of(x);
  Shape kept = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) kept[axis] = axes[axis] ? 1 : kept[axis];
  const Tensor products = empty_in(order, kept, widened(x.dtype()), x.device());
  const Scan scan{x, {x, axes, order}};
  choose_method<ScanMethod>(x.device(), scan).multiply(scan, products);
  return products.reshape(result);
}

Tensor other_factors(const Tensor& x, AxisSet axes, const Tensor& weights) {
  Tensor out = empty_as(x, x.dtype());
  if (x.numel() == 0) return out;
  const AxisOrder order = AxisOrder::of(x);
  const Scan scan{x, {x, axes, order}};
  choose_method<ScanMethod>(x.device(), scan)
      .multiply_others(scan, weights.defined() ? laid_out_in(order, weights) : weights, out,
                       {out, axes, order});
  return out;
}

Tensor first_positions(const Tensor& x, int axis, int64_t k, bool descending) {
  const AxisOrder order = AxisOrder::of(x);
  Tensor positions = empty_in(order, resized(x.shape(), axis, k), DType::i64, x.device());
  if (positions.numel() == 0) return positions;
  const AxisSet axes = AxisSet().set(axis);
  const Scan scan{x, {x, axes, order}};
  choose_method<ScanMethod>(x.device(), scan)
      .sort(scan, descending, positions, {positions, axes, order});
  return positions;
}

Tensor positions_of_rank(const Tensor& x, int axis, int64_t rank) {
  const AxisOrder order = AxisOrder::of(x);
  Tensor positions = empty_in(order, resized(x.shape(), axis, 1), DType::i64, x.device());
  if (positions.numel() == 0) return positions;
  const Scan scan{x, {x, AxisSet().set(axis), order}};
  choose_method<ScanMethod>(x.device(), scan).find_rank(scan, rank, positions);
  return positions;
}

}  // namespace reel::detail
