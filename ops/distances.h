#pragma once

#include <reel/autograd/variable.h>

// Directions of vectors and distances between them, for dense floats. Halves are computed in f32
// and rounded once, and under `Autocast` the result is f32.
namespace reel {

/// For `normalize`.
struct NormalizeOptions {
  double p = 2;        ///< The order of the norm: positive, or infinity.
  int axis = 1;        ///< The one that the vectors lie along.
  double eps = 1e-12;  ///< The least that a vector is divided by.
};

/// Each vector over its norm.
Variable normalize(const Variable& x, const NormalizeOptions& options = {});

/// The cosine of the angle between the vectors along an axis, which is dropped. The two broadcast,
/// and a length below `eps` counts as that.
Variable cosine_similarity(const Variable& a, const Variable& b, int axis = 1, double eps = 1e-8);

/// [..., n, m]: the p-norm of the difference of each point in a [..., n, d] and each in
/// b [..., m, d]. The leading axes broadcast. p may be infinite, and p = 0 counts the coordinates
/// that differ.
///
/// Points that are near keep all their digits, and equal ones have a distance and a gradient of 0.
/// For p = 2, a distance is infinite if its square is. For an infinite p, tied coordinates share
/// the gradient, and for p = 0 there is none.
/// Nothing of size [n, m, d] is made, except by a recorded backward pass where p is not 2.
Variable cdist(const Variable& a, const Variable& b, double p = 2);

}  // namespace reel
