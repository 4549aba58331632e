#pragma once

#include <reel/autograd/internal/primitives.h>
#include <reel/kernels/factorize.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/linalg.h>

// What the ops of linalg.h share.
namespace reel::detail {

/// Checks for float matrices [..., n, n], and returns the dtype of the result.
DType require_square(const char* op, const Variable& a);

/// Throws for a number that names neither.
bool is_upper(const char* op, Triangle triangle);

/// [n, n], for matrices [..., m, n] and in their dtype. For none, it is as empty as they are.
Variable identity_for(const Variable& matrices);

/// The derivatives take several steps in f32 or f64, and are rounded here.
void send_rounded(BackwardContext& pass, int input, const Variable& gradient);

/// upper^-1 b, for a derivative: it is not rounded to halves, and takes a singular matrix.
Variable divided_by_upper(const Variable& upper, const Variable& b);

/// The symmetric matrices with x's lower triangle.
Variable with_lower_mirrored(const Variable& x);

}  // namespace reel::detail
