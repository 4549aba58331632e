#pragma once

#include <optional>

#include <reel/autograd/variable.h>

namespace reel {

/// By default, as in Llama, for heads [..., length, D] at positions 0, 1, 2 and so on.
struct RotaryOptions {
  /// Is added to each position. After a cache, it is that one's length.
  int64_t offset = 0;
  /// In place of 0, 1, 2 and so on: integers or floats [length], or [N, length] for an x whose
  /// first axis is N. They may be on the CPU.
  Tensor positions = {};
  /// Of x, along which the positions go: 1 for [N, length, heads, D].
  int axis = -2;
  /// Pair i turns by base^(-2 i / width) radians from one position to the next.
  double base = 10000;
  /// Pair i is elements 2 i and 2 i + 1, as in GPT-J, and not i and i + width / 2.
  bool interleaved = false;
  /// Only this many of the D elements turn, as in GPT-NeoX. It is even, and by default D.
  std::optional<int64_t> width = {};
  /// In place of the powers of `base`: floats [width / 2], as models that stretch their context
  /// have. They may be on the CPU.
  Tensor frequencies = {};
};

/// Turns pairs of elements along the last axis of floats by angles that grow with their position,
/// so that the product of a query and a key depends only on their distance. The angles are computed
/// in f64, whatever the dtype, so far positions are as accurate as near ones.
Variable rotary_embedding(const Variable& x, const RotaryOptions& options = {});

}  // namespace reel
