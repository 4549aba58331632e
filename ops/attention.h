#pragma once

#include <optional>

#include <reel/autograd/variable.h>

namespace reel {

/// By default, each query sees every key.
struct AttentionOptions {
  /// Query i sees keys 0 to i.
  bool causal = false;
  /// It broadcasts to [..., queries, keys]: booleans, true where a query sees a key, or floats that
  /// are added to the scores. A query that sees no key gives zeros.
  Variable mask = {};
  /// The chance that `dropout` gives each weight.
  double dropout = 0;
  /// Of the scores. By default, 1 / sqrt(D).
  std::optional<double> scale = {};
};

/// softmax(q k^T scale) v, for floats q [..., queries, D], k [..., keys, D] and v [..., keys, E],
/// whose leading axes broadcast. Its memory is linear in the lengths, except for a second
/// derivative or the gradient of a mask.
Variable attention(const Variable& q, const Variable& k, const Variable& v,
                   const AttentionOptions& options = {});

}  // namespace reel
