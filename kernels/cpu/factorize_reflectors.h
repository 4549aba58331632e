#pragma once

#include <reel/kernels/cpu/factorize_dense.h>

// Householder's reflections I - tau v v^T, with LAPACK's choice of signs.
namespace reel::detail::dense {

/// Divides x by the power of two that brings its largest number near 1, and returns that; or NaN if
/// x is not finite. Sums of its squares then stay in range.
double normalize(const Rows& x);

/// Turns x, a part of something normalized, into the v that reflects it onto its first axis. v
/// starts with 1. Returns tau, and sets `image` to where x lands.
double make_reflector(double* x, int64_t length, double& image);

/// The product Q of several, in which row i holds a v from element i on.
struct Reflectors {
  Rows vectors;
  const double* taus;

  /// Turns each row of x, of the vectors' length, into Q times it.
  void apply(const Rows& x, bool is_identity = false) const;
};

/// Leaves the reflectors of Q in a, the columns of a normalized matrix, and writes R's to r.
Reflectors triangularize(const Rows& a, double* taus, const Rows& r);

}  // namespace reel::detail::dense
