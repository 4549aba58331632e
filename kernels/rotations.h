#pragma once

#include <reel/kernels/method.h>
#include <reel/tensor/tensor.h>

// Turning pairs of a row's elements, for rotary embeddings.
namespace reel::detail {

struct Rotation {
  /// Contiguous [..., pairs], in the dtype that x is computed in. The leading axes broadcast to
  /// x's.
  Tensor cosines, sines;
  /// Whether pair i is elements 2 i and 2 i + 1, and not i and i + pairs.
  bool is_interleaved;
  bool is_backwards = false;
};

/// For floats that are not empty. Elements past the pairs are copied. The result follows the order
/// of x's axes in memory, wherever that has the last axis innermost.
Tensor rotated(const Tensor& x, const Rotation& rotation);

/// All have the same leading axes, at least one, and contiguous rows. The result is contiguous.
struct RotationProblem : Rotation {
  Tensor x, result;
};

struct RotationMethod {
  const char* name;
  bool (*takes)(const RotationProblem& problem);
  void (*run)(const RotationProblem& problem);
};
template <>
Methods<RotationMethod> methods_on(Device device);

}  // namespace reel::detail
