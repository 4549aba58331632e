#pragma once

#include <reel/autograd/variable.h>

// Of float matrices [..., m, n], each of which is factorized in f64. They are square, except for
// `qr`, `svd` and `svdvals`.
namespace reel {

/// The x for which a x = b. b is [..., n, k], whose leading axes broadcast with a's, or else is [n]
/// or has a's shape without its last axis. Throws for a singular matrix.
Variable solve(const Variable& a, const Variable& b);

/// The part of a matrix that is read, with the diagonal.
enum class Triangle { lower, upper };

/// For `solve_triangular`.
struct TriangularOptions {
  bool left = true;            ///< Else it solves x a = b, for a b of [..., k, n].
  bool unitriangular = false;  ///< Takes the diagonal for ones, and does not read it.
};

/// The x for which a x = b, where a is zero outside that triangle. b is [..., n, k], whose leading
/// axes broadcast with a's. Throws for a zero on the diagonal.
Variable solve_triangular(const Variable& a, const Variable& b, Triangle triangle,
                          const TriangularOptions& options = {});

/// Throws for a singular matrix.
Variable inverse(const Variable& a);

/// The lower-triangular L for which L L^T = a. It reads a's lower triangle, and its gradient is
/// symmetric. Throws unless a is positive definite.
Variable cholesky(const Variable& a);

/// The log of the determinant: NaN with a gradient of 0 where that is negative, and minus infinity
/// where it is 0.
Variable logdet(const Variable& a);

/// x = q r, where k is the smaller of m and n.
struct Qr {
  Variable q;  ///< [..., m, k], with orthonormal columns.
  Variable r;  ///< [..., k, n], upper triangular. Its diagonal has LAPACK's signs, as in PyTorch.
};

/// The reduced form. It is NaN for a matrix that is not finite, and has a gradient where the first
/// k columns are independent.
Qr qr(const Variable& x);

/// x = eigenvectors diag(eigenvalues) eigenvectors^T.
struct Eigh {
  Variable eigenvalues;   ///< [..., n], ascending.
  Variable eigenvectors;  ///< Orthonormal columns, each with its largest element positive.
};

/// Of the symmetric matrix with that triangle; its gradient is symmetric too. It is NaN if the
/// triangle is not finite. Elements within 0.1% of the largest tie, and the first of them is the
/// positive one. The vectors have a gradient where no two values are equal.
Eigh eigh(const Variable& x, Triangle triangle = Triangle::lower);
/// The values alone, which is quicker where no gradient is needed.
Variable eigvalsh(const Variable& x, Triangle triangle = Triangle::lower);

/// x = u diag(s) vh, where k is the smaller of m and n.
struct Svd {
  Variable u;   ///< [..., m, k], with orthonormal columns whose signs are chosen as in `eigh`.
  Variable s;   ///< [..., k], descending and not negative.
  Variable vh;  ///< [..., k, n], with orthonormal rows.
};

/// The reduced form. It is NaN for a matrix that is not finite. The vectors have a gradient where
/// no two values are equal and, unless x is square, none is 0.
Svd svd(const Variable& x);
/// The values alone, which is quicker where no gradient is needed.
Variable svdvals(const Variable& x);

}  // namespace reel
