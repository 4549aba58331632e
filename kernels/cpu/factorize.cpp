// Factorizations in blocks, in f64. Threads share out the matrices of a batch, or else the products
// within a single one.

#include <reel/kernels/factorize.h>

#include <cmath>

#include <reel/backend/cpu/parallel.h>
#include <reel/base/internal/fail.h>
#include <reel/kernels/cpu/factorize_dense.h>
#include <reel/kernels/cpu/factorize_library.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::detail {
namespace {

// The matrices of a contiguous f64 tensor. Those of an undefined one are null.
class DenseBatch {
 public:
  explicit DenseBatch(const Tensor& x) {
    // Factors that are only read may be shared by threads, so this does not mark a write.
    if (x.defined()) first_ = {const_cast<double*>(x.data<double>()), x.shape()[-2], x.shape()[-1]};
  }
  dense::Rows operator[](int64_t i) const {
    return {first_.data + i * first_.count * first_.length, first_.count, first_.length};
  }

 private:
  dense::Rows first_;
};

// With these sizes after x's leading axes.
Tensor doubles_for_each(const Tensor& x, std::initializer_list<int64_t> sizes) {
  return Tensor::empty(extended(leading(x.shape(), 2), sizes), DType::f64, x.device());
}

// `compute(i)` for each matrix of a.
void for_each_matrix(const Tensor& a, FunctionRef<void(int64_t)> compute) {
  const int64_t area = a.shape()[-2] * a.shape()[-1];
  parallel_for(a.numel() / area, grain_for(32 * area), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) compute(i);
  });
}

// Likewise, and throws for the first at which `compute` returns false.
void require_of_each(const FactorizeProblem& problem, const char* fault,
                     FunctionRef<bool(int64_t)> compute) {
  ScratchVector<char> is_good(leading(problem.a.shape(), 2).numel());
  for_each_matrix(problem.a, [&](int64_t i) { is_good[i] = compute(i) ? 1 : 0; });
  const auto bad = std::ranges::find(is_good, 0);
  if (bad != is_good.end()) problem.fail_for(bad - is_good.begin(), fault);
}

bool has_zero_on_diagonal(const dense::Rows& a) {
  for (int64_t i = 0; i < a.count; ++i) {
    if (a[i][i] == 0) return true;
  }
  return false;
}

LuFactors lu_in_blocks(const FactorizeProblem& problem) {
  const Tensor& a = problem.a;
  LuFactors lu{copy_of_rows(a), Tensor::empty(leading(a.shape(), 1), DType::i32, a.device())};
  const DenseBatch factors(lu.values);
  auto* pivots = lu.pivots.output_data<int32_t>();
  require_of_each(problem, kIsSingular, [&](int64_t i) {
    dense::factorize_lu(factors[i], pivots + i * a.shape()[-1]);
    return !problem.must_be_regular || !has_zero_on_diagonal(factors[i]);
  });
  return lu;
}

Tensor solve_in_blocks(const FactorizeProblem& /*problem*/, const LuFactors& lu, const Tensor& b,
                       bool transposes) {
  const Tensor solutions = copy_of_rows(b);
  const DenseBatch factors(lu.values);
  const DenseBatch sides(solutions);
  const int64_t n = b.shape()[-2];
  for_each_matrix(n < b.shape()[-1] ? b : lu.values, [&](int64_t i) {
    const dense::Rows x = sides[i];
    const int32_t* pivots = lu.pivots.data<int32_t>() + i * n;
    const auto swap = [&](int64_t row) {
      if (pivots[row] != row) std::swap_ranges(x[row], x[row] + x.length, x[pivots[row]]);
    };
    const Matrix<double> both = transposes ? factors[i].matrix().transposed() : factors[i].matrix();
    for (int64_t row = 0; row < n && !transposes; ++row) swap(row);
    dense::substitute(both, {.is_upper = false, .is_unit = !transposes}, x);
    dense::substitute(both, {.is_upper = true, .is_unit = transposes}, x);
    for (int64_t row = n - 1; row >= 0 && transposes; --row) swap(row);
  });
  return solutions;
}

Tensor logdet_of_pivots(const LuFactors& lu) {
  const Tensor results = doubles_for_each(lu.values, {});
  auto* out = results.output_data<double>();
  const DenseBatch factors(lu.values);
  const int64_t n = lu.values.shape()[-1];
  for_each_matrix(lu.values, [&](int64_t i) {
    const int32_t* pivots = lu.pivots.data<int32_t>() + i * n;
    bool is_negative = false;
    double total = 0;
    for (int64_t j = 0; j < n; ++j) {
      const double pivot = factors[i][j][j];
      if ((pivot < 0) != (pivots[j] != j)) is_negative = !is_negative;
      total += std::log(std::abs(pivot));
    }
    out[i] = is_negative && !has_zero_on_diagonal(factors[i]) ? NAN : total;
  });
  return results;
}

Tensor solve_triangle_in_blocks(const FactorizeProblem& problem, TriangleForm form,
                                const Tensor& b) {
  const Tensor turned = problem.a.transpose(-1, -2);
  const bool is_by_columns = turned.is_contiguous();
  const Tensor values = (is_by_columns ? turned : problem.a.contiguous()).to(DType::f64);
  const Tensor solutions = copy_of_rows(b);
  const DenseBatch triangles(values);
  const DenseBatch sides(solutions);
  require_of_each(problem, kIsSingular, [&](int64_t i) {
    const Matrix<double> triangle = triangles[i].matrix();
    dense::substitute(is_by_columns ? triangle.transposed() : triangle, form, sides[i]);
    return !problem.must_be_regular || form.is_unit || !has_zero_on_diagonal(triangles[i]);
  });
  return solutions;
}

Tensor cholesky_in_blocks(const FactorizeProblem& problem) {
  const Tensor columns = copy_of_columns(problem.a);
  const DenseBatch a(columns);
  require_of_each(problem, kIsIndefinite, [&](int64_t i) {
    const bool is_definite = dense::factorize_cholesky(a[i]);
    a[i].clear_below_diagonal();
    return is_definite;
  });
  return columns;
}

QrColumns qr_in_blocks(const FactorizeProblem& problem) {
  const Tensor columns = copy_of_columns(problem.a);
  const int64_t m = problem.a.shape()[-2];
  const int64_t n = problem.a.shape()[-1];
  QrColumns factors{doubles_for_each(columns, {std::min(m, n), m}),
                    doubles_for_each(columns, {n, std::min(m, n)})};
  const DenseBatch a(columns);
  const DenseBatch q(factors.q);
  const DenseBatch r(factors.r);
  for_each_matrix(columns, [&](int64_t i) { dense::factorize_qr(a[i], q[i], r[i]); });
  return factors;
}

// `find` gets the columns of each matrix of `problem.tall()`, and the places for its results.
Spectrum spectrum_in_blocks(const FactorizeProblem& problem, bool has_left, bool has_right,
                            bool (*find)(const dense::Rows&, double*, const dense::Rows&,
                                         const dense::Rows&)) {
  const Tensor tall = problem.tall();
  const int64_t n = tall.shape()[-1];
  if (n > dense::kMostLibraryOrder) {
    fail("{}: the shape is {}; on the CPU a matrix's shorter side must be at most {}", problem.op,
         problem.a.shape(), dense::kMostLibraryOrder);
  }
  const Tensor columns = copy_of_columns(tall);
  Spectrum found{doubles_for_each(tall, {n}),
                 has_left ? doubles_for_each(tall, {n, tall.shape()[-2]}) : Tensor(),
                 has_right ? doubles_for_each(tall, {n, n}) : Tensor()};
  auto* values = found.values.output_data<double>();
  const DenseBatch a(columns);
  const DenseBatch left(found.left);
  const DenseBatch right(found.right);
  require_of_each(problem, kDidNotConverge,
                  [&](int64_t i) { return find(a[i], values + i * n, left[i], right[i]); });
  return found;
}

Spectrum eigh_in_blocks(const FactorizeProblem& problem, bool with_vectors) {
  return spectrum_in_blocks(
      problem, with_vectors, false,
      [](const dense::Rows& a, double* values, const dense::Rows& vectors, const dense::Rows&) {
        return dense::find_eigenpairs(a, values, vectors);
      });
}

Spectrum svd_in_blocks(const FactorizeProblem& problem, bool with_vectors) {
  return spectrum_in_blocks(problem, with_vectors, with_vectors, dense::find_singular_triples);
}

void orient_on_cpu(const Spectrum& spectrum) {
  const DenseBatch left(spectrum.left);
  const DenseBatch right(spectrum.right);
  for_each_matrix(spectrum.left, [&](int64_t i) {
    for (int64_t j = 0; j < left[i].count; ++j) {
      if (!points_backward(left[i][j], left[i].length)) continue;
      for (const dense::Rows& x : {left[i], right[i]})
        std::transform(x[j], x[j] + x.length, x[j], std::negate());
    }
  });
}

}  // namespace

namespace cpu {
extern const FactorizeMethod kBlockedFactors{
    "blocks",           nullptr,          lu_in_blocks,
    solve_in_blocks,    logdet_of_pivots, solve_triangle_in_blocks,
    cholesky_in_blocks, qr_in_blocks,     eigh_in_blocks,
    svd_in_blocks,      orient_on_cpu};
}

}  // namespace reel::detail
