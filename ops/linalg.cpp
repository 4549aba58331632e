// Linear systems, and the factorizations that solve them.

#include <reel/ops/linalg.h>

#include <reel/ops/elementwise.h>
#include <reel/ops/internal/matrices.h>
#include <reel/ops/logic.h>
#include <reel/ops/matmul.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

void save_system(SaveContext& tape) {
  tape.save_input(0);
  if (tape.needs_grad(0)) tape.save_output();
}

// Its derivatives solve with the same factors.
struct Solve {
  static constexpr const char* name = "solve";
  DType dtype;
  bool transposes = false;
  LuFactors factors = {};

  Tensor forward(const Tensor& a, const Tensor& b) {
    return solve_each({name, a, dtype}, factors, b, transposes);
  }
  static void save(SaveContext& tape) { save_system(tape); }
  void backward(BackwardContext& pass) const {
    const Variable of_b =
        run_op(Solve{widened(dtype), !transposes, factors}, pass.input(0), pass.grad());
    if (pass.needs_grad(0)) {
      const Variable x = widen(pass.output());
      send_rounded(pass, 0,
                   transposes ? matmul(-x, transposed(of_b)) : matmul(-of_b, transposed(x)));
    }
    if (pass.needs_grad(1)) send_rounded(pass, 1, of_b);
  }
};

struct SolveTriangular {
  static constexpr const char* name = "solve_triangular";
  DType dtype;
  TriangleForm form;
  bool must_be_regular = false;

  Tensor forward(const Tensor& a, const Tensor& b) const {
    return solve_each_triangle({name, a, dtype, must_be_regular}, form, b);
  }
  static void save(SaveContext& tape) { save_system(tape); }
  void backward(BackwardContext& pass) const {
    const Variable of_b = run_op(SolveTriangular{widened(dtype), form.transposed()},
                                 transposed(pass.input(0)), pass.grad());
    if (pass.needs_grad(0)) {
      const Variable full = matmul(-of_b, transposed(widen(pass.output())));
      const int skipped = form.is_unit ? 1 : 0;
      send_rounded(pass, 0, form.is_upper ? triu(full, skipped) : tril(full, -skipped));
    }
    if (pass.needs_grad(1)) send_rounded(pass, 1, of_b);
  }
};

struct Inverse {
  static constexpr const char* name = "inverse";
  DType dtype;

  Tensor forward(const Tensor& a, const Tensor& identity) const {
    LuFactors factors;
    return solve_each({name, a, dtype}, factors, identity.expand(a.shape()));
  }
  static void save(SaveContext& tape) { tape.save_output(); }
  static void backward(BackwardContext& pass) {
    const Variable turned = transposed(widen(pass.output()));
    send_rounded(pass, 0, matmul(turned, matmul(-widen(pass.grad()), turned)));
  }
};

struct Cholesky {
  static constexpr const char* name = "cholesky";
  DType dtype;

  Tensor forward(const Tensor& a) const { return cholesky_of_each({name, a, dtype}); }
  static void save(SaveContext& tape) { tape.save_output(); }
  // L^-T P L^-1, where P is half of L^T G with its lower triangle mirrored (Murray, 2016).
  static void backward(BackwardContext& pass) {
    const Variable upper = transposed(widen(pass.output()));
    const Variable middle = 0.5 * with_lower_mirrored(matmul(upper, widen(pass.grad())));
    send_rounded(pass, 0, divided_by_upper(upper, transposed(divided_by_upper(upper, middle))));
  }
};

struct Logdet {
  static constexpr const char* name = "logdet";
  DType dtype;
  LuFactors factors = {};

  Tensor forward(const Tensor& a) { return logdet_of_each({name, a, dtype, false}, factors); }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_output();
  }
  void backward(BackwardContext& pass) const {
    const Variable a = pass.input(0);
    const Variable factor = reshape(where(isnan(pass.output_value()), 0, widen(pass.grad())),
                                    extended(pass.grad().shape(), {1, 1}));
    const Variable identity = expand(identity_for(a), a.shape());
    send_rounded(pass, 0, factor * run_op(Solve{widened(dtype), true, factors}, a, identity));
  }
};

// Gives `solve_alike` a b with a's leading axes. The right-hand sides that share a matrix become
// more columns, so it is factorized once, and its gradient is one product.
Variable solve_broadcast(const char* op, const Variable& a, const Variable& b,
                         FunctionRef<Variable(const Variable&)> solve_alike) {
  const Shape of_a = leading(a.shape(), 2);
  if (of_a == leading(b.shape(), 2)) return solve_alike(b);
  const Shape batch = broadcast(of_a, leading(b.shape(), 2), op);
  const int rank = batch.rank();
  std::vector<int> order;
  std::vector<int> shared;
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_own = rank - axis <= of_a.rank() && of_a[axis - rank] != 1;
    (is_own ? order : shared).push_back(axis);
  }
  const int row_axis = static_cast<int>(order.size());
  order.push_back(rank);
  order.insert(order.end(), shared.begin(), shared.end());
  order.push_back(rank + 1);
  std::vector<int> back(order.size());
  for (int axis = 0; axis < rank + 2; ++axis) back[order[axis]] = axis;

  const int64_t n = b.shape()[-2];
  const Variable moved = permute(expand(b, extended(batch, {n, b.shape()[-1]})), order);
  const int64_t columns = moved.shape().part(row_axis + 1, rank + 2).numel();
  const Variable x = solve_alike(reshape(moved, extended(of_a, {n, columns})));
  return copy(permute(reshape(x, moved.shape()), back), x.dtype());
}

}  // namespace

DType require_square(const char* op, const Variable& a) {
  const DType dtype = require_floats(op, Precision::high, a);
  if (a.shape().rank() < 2 || a.shape()[-1] != a.shape()[-2]) {
    fail("{}: the shape is {}; it must be [..., n, n]", op, a.shape());
  }
  return dtype;
}

bool is_upper(const char* op, Triangle triangle) {
  if (triangle != Triangle::lower && triangle != Triangle::upper) {
    fail("{}: the triangle is {}; it must be lower or upper", op, static_cast<int>(triangle));
  }
  return triangle == Triangle::upper;
}

Variable identity_for(const Variable& matrices) {
  const int64_t n = matrices.shape()[-1];
  if (matrices.shape().numel() == 0) {
    return Tensor::empty(extended(leading(matrices.shape(), 2), {n, n}), matrices.dtype(),
                         matrices.device());
  }
  const Tensor identity = Tensor::zeros({n * n}, matrices.dtype(), matrices.device());
  identity.slice(0, 0, n * n, n + 1).fill(1);
  return identity.reshape({n, n});
}

void send_rounded(BackwardContext& pass, int input, const Variable& gradient) {
  pass.send(input, cast(gradient, pass.input_dtype(input)));
}

Variable divided_by_upper(const Variable& upper, const Variable& b) {
  return run_op(SolveTriangular{widened(b.dtype()), {.is_upper = true}}, upper, b);
}

Variable with_lower_mirrored(const Variable& x) {
  const int64_t n = x.shape().numel() == 0 ? 1 : x.shape()[-1];
  const Variable positions = integer_range(0, n).to(x.device());
  return where(unsqueeze(positions, -1) >= positions, x, transposed(x));
}

}  // namespace detail

Variable solve(const Variable& a, const Variable& b) {
  constexpr const char* kOp = detail::Solve::name;
  detail::require_square(kOp, a);
  const DType dtype = detail::require_floats(kOp, Precision::high, a, b);
  const bool is_vector = b.shape().rank() == 1 || b.shape() == detail::leading(a.shape(), 1);
  if (b.shape().rank() == 0 || b.shape()[is_vector ? -1 : -2] != a.shape()[-1]) {
    detail::fail("solve: a is {} and b {}; they must be [..., n, n] and [..., n, k] or [n]",
                 a.shape(), b.shape());
  }
  const auto solve_for = [&](const Variable& sides) {
    return detail::solve_broadcast(kOp, a, sides, [&](const Variable& alike) {
      return run_op(detail::Solve{dtype}, a, alike);
    });
  };
  return is_vector ? detail::as_own_result(squeeze(solve_for(unsqueeze(b, -1)), -1)) : solve_for(b);
}

Variable solve_triangular(const Variable& a, const Variable& b, Triangle triangle,
                          const TriangularOptions& options) {
  constexpr const char* kOp = detail::SolveTriangular::name;
  detail::require_square(kOp, a);
  const DType dtype = detail::require_floats(kOp, Precision::high, a, b);
  if (b.shape().rank() < 2 || b.shape()[options.left ? -2 : -1] != a.shape()[-1]) {
    detail::fail("{}: a is {} and b {}; they must be [..., n, n] and {}", kOp, a.shape(), b.shape(),
                 options.left ? "[..., n, k]" : "[..., k, n]");
  }
  const auto turned = [&](const Variable& x) { return options.left ? x : detail::transposed(x); };
  const detail::SolveTriangular op{
      dtype, {detail::is_upper(kOp, triangle) == options.left, options.unitriangular}, true};
  const Variable x = detail::solve_broadcast(
      kOp, a, turned(b), [&](const Variable& sides) { return run_op(op, turned(a), sides); });
  return options.left ? x : detail::copy(turned(x), dtype);
}

Variable inverse(const Variable& a) {
  const DType dtype = detail::require_square(detail::Inverse::name, a);
  return run_op(detail::Inverse{dtype}, a, detail::identity_for(a));
}

Variable cholesky(const Variable& a) {
  return run_op(detail::Cholesky{detail::require_square(detail::Cholesky::name, a)}, a);
}

Variable logdet(const Variable& a) {
  return run_op(detail::Logdet{detail::require_square(detail::Logdet::name, a)}, a);
}

}  // namespace reel
