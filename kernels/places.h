#pragma once

#include <cmath>

#include <reel/base/host_device.h>
#include <reel/kernels/method.h>
#include <reel/tensor/internal/layout.h>

// Kernels that work out positions: from indices, from masks and by bisection. All results are
// contiguous i64.
namespace reel::detail {

/// `outer * size + index`, where a negative index counts from the end, and an undefined `outer` is
/// 0. The two have one shape, and either may be on the CPU. It checks as `checked_indices` does.
Tensor nested_positions(const char* op, const Tensor& outer, const Tensor& indices, int64_t size);

/// Where the elements at these row-major positions lie in memory. The positions are contiguous.
Tensor offsets_in(const Layout& layout, const Tensor& positions);

/// [count, rank]: the coordinates of a mask's true elements, in row-major order. It waits.
Tensor true_coordinates(const Tensor& mask);
/// Likewise as a vector of row-major positions.
Tensor true_positions(const Tensor& mask);

/// For each value, how many in its row of `sorted` come before it, or `with_equals` not after it.
/// The two have one dtype, and a vector is every value's row.
Tensor ranks_among(const Tensor& sorted, const Tensor& values, bool with_equals);

/// All are contiguous and not empty, and the numbers are f32, f64 or i64.
struct Bisection {
  const Tensor& sorted;
  const Tensor& values;
  int64_t values_in_row;
  bool with_equals;
  const Tensor& ranks;
};

/// In the order of `sort`, where NaN is the largest.
template <class T>
REEL_HOST_DEVICE bool counts_towards_rank(T listed, T value, bool with_equals) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return with_equals || !std::isnan(listed);
  }
  return with_equals ? listed <= value : listed < value;
}

/// Its arguments are contiguous and not empty.
struct PlacesMethod {
  const char* name;
  bool (*takes)(const Tensor& input);
  void (*nest)(const char* op, const Tensor& outer, const Tensor& indices, int64_t size,
               const Tensor& positions);
  void (*locate)(const Layout& layout, const Tensor& positions, const Tensor& offsets);
  /// The mask has at least one axis.
  Tensor (*find)(const Tensor& mask);
  void (*bisect)(const Bisection& problem);
};
template <>
Methods<PlacesMethod> methods_on(Device device);

}  // namespace reel::detail
