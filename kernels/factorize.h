#pragma once

#include <vector>

#include <reel/kernels/method.h>
#include <reel/tensor/tensor.h>

// The kernels of linalg.h. They factorize a copy in f64, and round their result once. Those that
// can throw for a matrix wait for a GPU.
namespace reel::detail {

/// Matrices [..., m, n] of any float dtype and strides. Errors name `op`.
struct FactorizeProblem {
  /// Throws for that matrix of the batch, with one of the faults below.
  [[noreturn]] void fail_for(int64_t matrix, const char* fault) const;
  bool is_wide() const { return a.shape()[-2] < a.shape()[-1]; }
  /// a, or its transpose if it is wide.
  Tensor tall() const { return is_wide() ? a.transpose(-1, -2) : a; }

  const char* op;
  const Tensor& a;
  DType result_dtype;
  /// Else a singular matrix gives infinities or NaN.
  bool must_be_regular = true;
};

inline constexpr const char* kIsSingular = "is singular; it must have an inverse";
inline constexpr const char* kIsIndefinite = "is not positive definite, as it must be";
inline constexpr const char* kDidNotConverge = "made the iteration fail to converge";

/// In the form that the device's method likes.
struct LuFactors {
  Tensor values, pivots, is_singular, has_nan;
};

/// What is read of a triangular matrix. With `is_unit` its diagonal is not, and counts as ones.
struct TriangleForm {
  bool is_upper = false, is_unit = false;

  TriangleForm transposed() const { return {!is_upper, is_unit}; }
};

/// These two compute `factors` where they need them, unless an earlier call for the same a has.
/// b is [..., n, k], with a's leading axes. `transposes` solves with a's transpose.
Tensor solve_each(const FactorizeProblem& problem, LuFactors& factors, const Tensor& b,
                  bool transposes = false);
Tensor logdet_of_each(const FactorizeProblem& problem, LuFactors& factors);

Tensor solve_each_triangle(const FactorizeProblem& problem, TriangleForm form, const Tensor& b);
Tensor cholesky_of_each(const FactorizeProblem& problem);

/// In these three, all results of a matrix that is not finite are NaN. They give {q, r};
/// {values, vectors} of the lower triangle; and {s, u, vh}. Without vectors, only the first
/// counts.
std::vector<Tensor> qr_of_each(const FactorizeProblem& problem);
std::vector<Tensor> eigh_of_each(const FactorizeProblem& problem, bool with_vectors);
std::vector<Tensor> svd_of_each(const FactorizeProblem& problem, bool with_vectors);

/// Contiguous f64 copies for a method to overwrite: of x, and of its transpose.
Tensor copy_of_rows(const Tensor& x);
inline Tensor copy_of_columns(const Tensor& x) { return copy_of_rows(x.transpose(-1, -2)); }

/// Whether a vector's largest element is negative. The first that comes close counts as that, or
/// else rounding would decide between the equal ones of a matrix with a symmetry.
constexpr bool points_backward(const double* vector, int64_t length) {
  double largest = 0;
  for (int64_t i = 0; i < length; ++i) {
    const double size = vector[i] < 0 ? -vector[i] : vector[i];
    largest = size > largest ? size : largest;
  }
  for (int64_t i = 0; i < length; ++i) {
    if (vector[i] >= 0.999 * largest) return false;
    if (vector[i] <= -0.999 * largest) return true;
  }
  return false;
}

/// Contiguous, with each column of a factor as a row. An eigenproblem has no `right`.
struct Spectrum {
  Tensor values, left, right;
};
struct QrColumns {
  Tensor q, r;
};

/// It gets no empty tensor, and its results are in f64.
struct FactorizeMethod {
  const char* name;
  bool (*takes)(const FactorizeProblem& problem);
  LuFactors (*lu)(const FactorizeProblem& problem);
  Tensor (*solve)(const FactorizeProblem& problem, const LuFactors& factors, const Tensor& b,
                  bool transposes);
  Tensor (*logdet)(const LuFactors& factors);
  Tensor (*solve_triangle)(const FactorizeProblem& problem, TriangleForm form, const Tensor& b);
  /// The transpose of L.
  Tensor (*cholesky)(const FactorizeProblem& problem);
  QrColumns (*qr)(const FactorizeProblem& problem);
  Spectrum (*eigh)(const FactorizeProblem& problem, bool with_vectors);
  /// Of `problem.tall()`.
  Spectrum (*svd)(const FactorizeProblem& problem, bool with_vectors);
  /// Negates each left vector that `points_backward`, and any right one that goes with it.
  void (*orient)(const Spectrum& spectrum);
};

template <>
Methods<FactorizeMethod> methods_on(Device device);

}  // namespace reel::detail
