#include <reel/tensor/add.h>

#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/map_kernel.h>

namespace reel {
namespace {

struct Plus {
  auto operator()(const auto& a, const auto& b) const { return a + b; }
};

void require_addable(const char* op, const Tensor& a, const Tensor& b) {
  detail::require_defined(op, a, "the first operand");
  detail::require_defined(op, b, "the second operand");
  if (a.shape() != b.shape() || a.dtype() != b.dtype() || !is_floating(a.dtype())) {
    detail::fail("{}: got {} {} and {} {}; they must have the same shape and the same float dtype",
                 op, a.dtype(), a.shape(), b.dtype(), b.shape());
  }
}

}  // namespace

Tensor dense_add(const Tensor& a, const Tensor& b) {
  require_addable("dense_add", a, b);
  if (!detail::is_real(a.dtype()))
    return dense_add(a.to(DType::f32), b.to(DType::f32)).to(a.dtype());
  Tensor sum = Tensor::empty_like(a);
  detail::map<2>(detail::map_kernel<Plus, 2>, sum, {a, b});
  return sum;
}

void dense_add_into(const Tensor& total, const Tensor& term) {
  require_addable("dense_add_into", total, term);
  if (total.is_contiguous() && detail::is_real(total.dtype()) &&
      !detail::may_overlap(total, term)) {
    return detail::map<2>(detail::map_kernel<Plus, 2>, total, {total, term});
  }
  detail::require_writable(total, "dense_add_into");
  total.copy_from(dense_add(total, term));
}

}  // namespace reel
