#include <reel/kernels/factorize.h>

#include <algorithm>

#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::detail {

namespace cpu {
extern const FactorizeMethod kBlockedFactors;
}
namespace gpu {
extern const FactorizeMethod kCusolverFactors;
}

template <>
Methods<FactorizeMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kCusolverFactors>;
  }
  return kMethodList<cpu::kBlockedFactors>;
}

namespace {

const FactorizeMethod& factorizer_for(const FactorizeProblem& problem) {
  return choose_method<FactorizeMethod>(problem.a.device(), problem);
}

Tensor as_factor(const FactorizeProblem& problem, const Tensor& x) {
  return x.to(problem.result_dtype).contiguous();
}

Tensor factor_from_columns(const FactorizeProblem& problem, const Tensor& columns) {
  return columns.to(problem.result_dtype).transpose(-1, -2).contiguous();
}

// With these sizes after a's leading axes.
Tensor factor_of_zeros(const FactorizeProblem& problem, std::initializer_list<int64_t> sizes) {
  return Tensor::zeros(extended(leading(problem.a.shape(), 2), sizes), problem.result_dtype,
                       problem.a.device());
}

}  // namespace

void FactorizeProblem::fail_for(int64_t matrix, const char* fault) const {
  fail("{}: matrix {} of {} {}", op, matrix, a.shape(), fault);
}

Tensor copy_of_rows(const Tensor& x) {
  return x.dtype() == DType::f64 ? x.clone() : x.contiguous().to(DType::f64);
}

Tensor solve_each(const FactorizeProblem& problem, LuFactors& factors, const Tensor& b,
                  bool transposes) {
  if (b.numel() == 0) return Tensor::empty(b.shape(), problem.result_dtype, b.device());
  const FactorizeMethod& method = factorizer_for(problem);
  if (!factors.values.defined()) factors = method.lu(problem);
  return as_factor(problem, method.solve(problem, factors, b, transposes));
}

Tensor logdet_of_each(const FactorizeProblem& problem, LuFactors& factors) {
  if (problem.a.numel() == 0) return factor_of_zeros(problem, {});
  const FactorizeMethod& method = factorizer_for(problem);
  if (!factors.values.defined()) factors = method.lu(problem);
  return as_factor(problem, method.logdet(factors));
}

Tensor solve_each_triangle(const FactorizeProblem& problem, TriangleForm form, const Tensor& b) {
  if (b.numel() == 0) return Tensor::empty(b.shape(), problem.result_dtype, b.device());
  return as_factor(problem, factorizer_for(problem).solve_triangle(problem, form, b));
}

Tensor cholesky_of_each(const FactorizeProblem& problem) {
  const Tensor& a = problem.a;
  if (a.numel() == 0) return Tensor::empty(a.shape(), problem.result_dtype, a.device());
  return factor_from_columns(problem, factorizer_for(problem).cholesky(problem));
}

std::vector<Tensor> qr_of_each(const FactorizeProblem& problem) {
  const int64_t m = problem.a.shape()[-2];
  const int64_t n = problem.a.shape()[-1];
  const int64_t k = std::min(m, n);
  if (problem.a.numel() == 0)
    return {factor_of_zeros(problem, {m, k}), factor_of_zeros(problem, {k, n})};
  const auto [q, r] = factorizer_for(problem).qr(problem);
  return {factor_from_columns(problem, q), factor_from_columns(problem, r)};
}

std::vector<Tensor> eigh_of_each(const FactorizeProblem& problem, bool with_vectors) {
  const int64_t n = problem.a.shape()[-1];
  if (problem.a.numel() == 0)
    return {factor_of_zeros(problem, {n}), factor_of_zeros(problem, {n, n})};
  const FactorizeMethod& method = factorizer_for(problem);
  const Spectrum found = method.eigh(problem, with_vectors);
  if (!with_vectors) return {as_factor(problem, found.values)};
  method.orient(found);
  return {as_factor(problem, found.values), factor_from_columns(problem, found.left)};
}

std::vector<Tensor> svd_of_each(const FactorizeProblem& problem, bool with_vectors) {
  const int64_t m = problem.a.shape()[-2];
  const int64_t n = problem.a.shape()[-1];
  const int64_t k = std::min(m, n);
  if (problem.a.numel() == 0) {
    return {factor_of_zeros(problem, {k}), factor_of_zeros(problem, {m, k}),
            factor_of_zeros(problem, {k, n})};
  }
  const FactorizeMethod& method = factorizer_for(problem);
  Spectrum found = method.svd(problem, with_vectors);
  if (!with_vectors) return {as_factor(problem, found.values)};
  if (problem.is_wide()) std::swap(found.left, found.right);
  method.orient(found);
  return {as_factor(problem, found.values), factor_from_columns(problem, found.left),
          as_factor(problem, found.right)};
}

}  // namespace reel::detail
