#pragma once

#include <optional>

#include <reel/autograd/variable.h>

namespace reel {

/// By default, each query sees every key.
struct AttentionOptions {
  /// Query i sees keys 0 to i. Unless there are as many queries as keys, it needs `query_offset`.
  bool causal = false;
  /// It broadcasts to [..., queries, keys]: booleans, true where a query sees a key, or floats that
  /// are added to the scores, where minus infinity hides. A query that sees no key gives zeros.
  Variable mask = {};
  /// The chance that `dropout` gives each weight.
  double dropout = 0;
  /// Of the scores. By default, 1 / sqrt(D).
  std::optional<double> scale = {};
  /// With `causal`, query i sees keys 0 to i + query_offset. For new queries after cached keys, it
  /// is keys - queries. PyTorch's `is_causal` has 0.
  std::optional<int64_t> query_offset = {};
};

/// softmax(q k^T scale) v, for floats q [..., queries, D], k [..., keys, D] and v [..., keys, E],
/// whose leading axes broadcast. Its memory is linear in the lengths, except for a second
/// derivative or the gradient of a mask. A hidden key or value may hold anything, even NaN, and so
/// may a query whose result gets no gradient.
///
/// The third axis from the end is the heads. k and v may have fewer than q, if their count divides
/// its: each then serves that many of q's heads in a row, as with PyTorch's `enable_gqa`.
///
/// On a GPU, cuDNN takes f16 or bf16 with at most four axes, at least 16 queries and no dropout, if
/// D and E are multiples of 8 up to 256. A mask must be boolean, or f16 like q, and needs a number
/// of keys that is a multiple of 8. cuDNN keeps the result for backward, so do not change it in
/// place before then.
Variable attention(const Variable& q, const Variable& k, const Variable& v,
                   const AttentionOptions& options = {});

}  // namespace reel
