#pragma once

#include <cstdint>

#include <reel/backend/device.h>

// LAPACK's factorizations on a GPU, in place and one matrix after another. None waits for it,
// unless cuSOLVER itself does.
namespace reel::detail::gpu {

/// Throws for a matrix that cuSOLVER's 32-bit sizes cannot describe.
void require_solver_size(const char* op, int64_t rows, int64_t columns);

/// `count` column-major matrices of such a size, with no gaps.
struct PackedMatrices {
  Device device;
  double* first;
  int64_t count;
  int rows, columns;

  constexpr double* operator[](int64_t i) const { return first + i * rows * columns; }
};

/// With n pivots for each, which count from 1, and an `info` that is 0 unless it is singular.
void factorize_lu(const PackedMatrices& a, int* pivots, int* info);
void solve_with_lu(const PackedMatrices& factors, const int* pivots, const PackedMatrices& sides,
                   bool transposes);
/// Of the lower triangles, with an `info` for each that is 0 unless a pivot was not positive.
void factorize_cholesky(const PackedMatrices& a, int* info);

/// Leaves R and the reflectors of Q, with min(m, n) `taus` for each.
void factorize_qr(const PackedMatrices& a, double* taus);
/// Turns the first min(m, n) columns of each into those of Q.
void form_q(const PackedMatrices& a, const double* taus);

/// These two take finite matrices, and give an `info` for each that is 0 if it converged.
/// This one reads the lower triangles, and leaves any vectors in their place.
void find_eigenpairs(const PackedMatrices& a, bool with_vectors, double* values, int* info);
/// This one needs m >= n, and spoils a. u is [m, n] and vh [n, n], or both are null.
void find_singular_triples(const PackedMatrices& a, double* values, double* u, double* vh,
                           int* info);

}  // namespace reel::detail::gpu
