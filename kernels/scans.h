#pragma once

#include <reel/kernels/lines.h>
#include <reel/kernels/method.h>
#include <reel/tensor/internal/shapes.h>

// Kernels that go along each line from one end to the other: running results, products and sorting.
// They read any float dtype where it lies.
namespace reel::detail {

/// In x's order. Floats are added in f64, and `dtype` is one that they are computed alike with.
/// Integers give i64.
Tensor running_sums(const Tensor& x, int axis, bool is_backwards, DType dtype);

/// Likewise forwards.
Tensor running_products(const Tensor& x, int axis, DType dtype);
/// Where the largest or the least so far last occurred, as i64 in x's order. NaN beats all.
Tensor record_positions(const Tensor& x, int axis, bool seeks_minimum);

/// y[i] = terms[i] + links[i] y[i - 1], or backwards its transpose, terms[i] + links[i + 1] y[i +
/// 1]. It is kept in f64, and a factor of 0 gives 0 whatever the other is. With `scales`, each
/// result but the first is then times scales[i - 1]. All have one shape, and are f32 or f64 alike.
Tensor linear_recurrence(const Tensor& links, const Tensor& terms, int axis, bool is_backwards,
                         const Tensor& scales = {});

/// Of floats, as `fold` would give them. Nothing overflows or underflows on the way.
Tensor line_products(const Tensor& x, AxisSet axes, const Shape& result);
/// For each element the product of the others in its line, in x's dtype and order. It is times
/// `weights` if those are defined, which are as that result with the reduced axes kept.
Tensor other_factors(const Tensor& x, AxisSet axes, const Tensor& weights);

/// Where the first k in sorted order are along an axis, as i64 in x's order. NaN counts as the
/// largest, and ties keep their order.
Tensor first_positions(const Tensor& x, int axis, int64_t k, bool descending);
/// Likewise of the one that has `rank` others before it in ascending order. The axis has size 1.
Tensor positions_of_rank(const Tensor& x, int axis, int64_t rank);

/// x is not empty.
struct Scan {
  /// Of its memory, if that is gapless and the lines are along one axis.
  Extents extents() const {
    const int64_t inner = lines.length == 1 ? lines.count : lines.along.run_stride();
    return {lines.count / inner, lines.length, inner};
  }

  const Tensor& x;
  Lines lines;
};

struct ScanMethod {
  const char* name;
  bool (*takes)(const Scan& scan);
  /// In these four x is gapless, and the other tensors lie alike. In the middle two, integers are
  /// i64, and in the last x has the links.
  void (*cumsum)(const Scan& scan, bool is_backwards, const Tensor& sums);
  void (*cumprod)(const Scan& scan, const Tensor& products);
  void (*find_records)(const Scan& scan, bool seeks_minimum, const Tensor& positions);
  void (*recur)(const Scan& scan, const Tensor& terms, const Tensor& scales, bool is_backwards,
                const Tensor& out);
  /// The products, and any weights, are gapless and in the order of the lines.
  void (*multiply)(const Scan& scan, const Tensor& products);
  void (*multiply_others)(const Scan& scan, const Tensor& weights, const Tensor& out,
                          const Lines& of_out);
  void (*sort)(const Scan& scan, bool descending, const Tensor& positions,
               const Lines& of_positions);
  /// The positions are gapless and in the order of the lines.
  void (*find_rank)(const Scan& scan, int64_t rank, const Tensor& positions);
};

template <>
Methods<ScanMethod> methods_on(Device device);

}  // namespace reel::detail
