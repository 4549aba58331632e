// The factorizations of linalg.h that have orthogonal factors. Their nodes keep results in f32 or
// f64, since the derivatives divide by gaps that halves would round away.

#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/matrices.h>
#include <reel/ops/matmul.h>

namespace reel {
namespace detail {
namespace {

DType require_matrices(const char* op, const Variable& x) {
  const DType dtype = require_floats(op, Precision::high, x);
  if (x.shape().rank() < 2) fail("{}: the shape is {}; it must be [..., m, n]", op, x.shape());
  return dtype;
}

bool is_differentiated(const Variable& x) { return is_recording() && !x.stop_gradient(); }

// Here an undefined term is zero, as the gradient of an unused output is.
Variable plus_any(const Variable& a, const Variable& b) {
  if (!a.defined()) return b;
  return b.defined() ? a + b : a;
}

Variable antisymmetric(const Variable& x) { return x - transposed(x); }

// Element (i, j) is value j less value i, and 1 on the diagonal.
Variable gaps_between(const Variable& values, const Variable& identity) {
  return unsqueeze(values, -2) - unsqueeze(values, -1) + identity;
}

struct QrFactors {
  static constexpr const char* name = "qr";

  static std::vector<Tensor> forward(const Tensor& x) {
    return qr_of_each({name, x, widened(x.dtype())});
  }
  static void save(SaveContext& tape) {
    tape.save_output(0);
    tape.save_output(1);
  }
  // (dQ + Q M) R^-T, where M mirrors the lower triangle of R dR^T - dQ^T Q (Seeger et al., 2017).
  static Variable gradient_of_tall(const Variable& q, const Variable& r, const Variable& of_q,
                                   const Variable& of_r) {
    const Variable m = plus_any(of_r.defined() ? matmul(r, transposed(of_r)) : Variable(),
                                of_q.defined() ? -matmul(transposed(of_q), q) : Variable());
    const Variable turned = plus_any(matmul(with_lower_mirrored(m), transposed(q)),
                                     of_q.defined() ? transposed(of_q) : Variable());
    return transposed(divided_by_upper(r, turned));
  }
  // The columns of a wide matrix past its first square are Q times those of R.
  static void backward(BackwardContext& pass) {
    const Variable q = pass.output(0);
    const Variable r = pass.output(1);
    const int64_t k = r.shape()[-2];
    const int64_t n = r.shape()[-1];
    if (k == n) return send_rounded(pass, 0, gradient_of_tall(q, r, pass.grad(0), pass.grad(1)));
    const Variable of_r = or_filled(pass.grad(1), r.shape(), 0, r.dtype(), r.device());
    const Variable of_rest = slice(of_r, -1, k, n);
    const Variable of_q =
        plus_any(matmul(q, matmul(slice(r, -1, k, n), transposed(of_rest))), pass.grad(0));
    const Variable of_square = gradient_of_tall(q, slice(r, -1, 0, k), of_q, slice(of_r, -1, 0, k));
    send_rounded(pass, 0, concat({of_square, matmul(q, of_rest)}, -1));
  }
};

struct Eigenpairs {
  const char* name;
  bool with_vectors;

  std::vector<Tensor> forward(const Tensor& x) const {
    return eigh_of_each({name, x, widened(x.dtype())}, with_vectors);
  }
  static void save(SaveContext& tape) {
    tape.save_output(0);
    tape.save_output(1);
  }
  // V (diag(dL) + A / gaps) V^T, where A is the antisymmetric part of V^T dV.
  static void backward(BackwardContext& pass) {
    const Variable v = pass.output(1);
    Variable left;
    if (pass.grad(0).defined()) left = v * unsqueeze(pass.grad(0), -2);
    if (pass.grad(1).defined()) {
      const Variable turns = antisymmetric(matmul(transposed(v), pass.grad(1)));
      const Variable gaps = gaps_between(2 * pass.output(0), identity_for(v));
      left = plus_any(left, matmul(v, turns / gaps));
    }
    send_rounded(pass, 0, matmul(left, transposed(v)));
  }
};

struct SingularTriples {
  const char* name;
  bool with_vectors;

  std::vector<Tensor> forward(const Tensor& x) const {
    return svd_of_each({name, x, widened(x.dtype())}, with_vectors);
  }
  static void save(SaveContext& tape) {
    for (const int output : {0, 1, 2}) tape.save_output(output);
  }
  // What the gradient of one side's vectors adds to that of the matrix with them on its left, but
  // for the product with the other side's (Townsend, 2016). They turn among themselves, and out of
  // their span if that is not the whole space.
  static Variable pull_on(const Variable& u, const Variable& of_u, const Variable& s,
                          const Variable& weights) {
    const Variable overlaps = matmul(transposed(u), of_u);
    const Variable turns = antisymmetric(overlaps) * weights;
    if (u.shape()[-2] == u.shape()[-1]) return matmul(u, turns);
    const Variable row = unsqueeze(s, -2);
    return matmul(u, turns - overlaps / row) + of_u / row;
  }
  static void backward(BackwardContext& pass) {
    const Variable s = pass.output(0);
    const Variable u = pass.output(1);
    const Variable vh = pass.output(2);
    Variable weights;  // s_j / (s_j^2 - s_i^2), without squares that could overflow.
    if (pass.grad(1).defined() || pass.grad(2).defined()) {
      const Variable identity = identity_for(u);
      const Variable row = unsqueeze(s, -2);
      weights = row / (row + unsqueeze(s, -1) + identity) / gaps_between(s, identity);
    }
    Variable left;
    if (pass.grad(0).defined()) left = u * unsqueeze(pass.grad(0), -2);
    if (pass.grad(1).defined()) left = plus_any(left, pull_on(u, pass.grad(1), s, weights));
    Variable gradient = left.defined() ? matmul(left, vh) : Variable();
    if (pass.grad(2).defined()) {
      const Variable right = pull_on(transposed(vh), transposed(pass.grad(2)), s, weights);
      gradient = plus_any(gradient, matmul(u, transposed(right)));
    }
    send_rounded(pass, 0, gradient);
  }
};

Variable lower_side_of(const char* op, const Variable& x, Triangle triangle) {
  return is_upper(op, triangle) ? transposed(x) : x;
}

}  // namespace
}  // namespace detail

Qr qr(const Variable& x) {
  const DType dtype = detail::require_matrices("qr", x);
  const std::vector<Variable> found = run_op(detail::QrFactors{}, x);
  return {cast(found[0], dtype), cast(found[1], dtype)};
}

Eigh eigh(const Variable& x, Triangle triangle) {
  constexpr const char* kOp = "eigh";
  const DType dtype = detail::require_square(kOp, x);
  const std::vector<Variable> found =
      run_op(detail::Eigenpairs{kOp, true}, detail::lower_side_of(kOp, x, triangle));
  return {cast(found[0], dtype), cast(found[1], dtype)};
}

Variable eigvalsh(const Variable& x, Triangle triangle) {
  constexpr const char* kOp = "eigvalsh";
  const DType dtype = detail::require_square(kOp, x);
  const detail::Eigenpairs op{kOp, detail::is_differentiated(x)};
  return cast(run_op(op, detail::lower_side_of(kOp, x, triangle))[0], dtype);
}

Svd svd(const Variable& x) {
  const DType dtype = detail::require_matrices("svd", x);
  const std::vector<Variable> found = run_op(detail::SingularTriples{"svd", true}, x);
  return {cast(found[1], dtype), cast(found[0], dtype), cast(found[2], dtype)};
}

Variable svdvals(const Variable& x) {
  const DType dtype = detail::require_matrices("svdvals", x);
  return cast(run_op(detail::SingularTriples{"svdvals", detail::is_differentiated(x)}, x)[0],
              dtype);
}

}  // namespace reel
