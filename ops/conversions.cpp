#include <reel/ops/conversions.h>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>

namespace reel {
namespace {

using detail::Access;

void inherit_from_parameter(Variable& result, const Variable& source) {
  const detail::Annex* annex = find_annex(Access::vertex(source));
  if (annex == nullptr || !annex->is_parameter) return;
  result.attributes() = *annex;
  annex_of(Access::impl(result)).properties.inherit_from(annex_of(Access::impl(source)).properties);
}

}  // namespace

Variable clone(const Variable& x) {
  detail::require_defined("clone", x);
  return detail::run_watched("copy", std::array{&x}, [&] { return detail::copy(x, x.dtype()); });
}

Variable cast(const Variable& x, DType dtype) {
  detail::require_defined("cast", x);
  if (x.dtype() == dtype) return x;
  if (!is_floating(dtype)) detail::require_dense("cast", x);
  Variable result =
      detail::run_watched("cast", std::array{&x}, [&] { return detail::copy(x, dtype); });
  if (is_floating(dtype)) inherit_from_parameter(result, x);
  return result;
}

Variable to_dense(const Variable& x) {
  detail::require_defined("to_dense", x);
  if (x.is_dense()) return x;
  return detail::run_watched("to_dense", std::array{&x}, [&] { return detail::densified(x); });
}

}  // namespace reel
