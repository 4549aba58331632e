#pragma once

#include <cstdint>

// The iterations behind eigenvalues and singular values: LAPACK's, or Eigen's in a build whose BLAS
// has none. They run on the calling thread and return whether they converged. A matrix is its n
// finite numbers on the `diagonal`, which become the values, and the n - 1 `beside` it, which are
// spoiled. Other results are column-major [n, n], and are left out where they are null.
//
// LAPACK's whole drivers are not used: on one thread they are several times slower than reducing
// the matrix with Reel's own products first.
namespace reel::detail::dense {

/// The largest n whose work space LAPACK's 32-bit integers can count.
inline constexpr int64_t kMostLibraryOrder = 26000;

/// The values ascend.
bool diagonalize_tridiagonal(int n, double* diagonal, double* beside, double* vectors);
/// Of an upper one. The values descend.
bool diagonalize_bidiagonal(int n, double* diagonal, double* beside, double* u, double* vh);

}  // namespace reel::detail::dense
