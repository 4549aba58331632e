#pragma once

#include <reel/autograd/variable.h>

namespace reel::nn {

/// All that a cache holds, as `attention` takes it.
struct CachedHeads {
  Variable keys, values;     ///< [..., length, D] and [..., length, E]. Later calls leave them be.
  int64_t query_offset = 0;  ///< The length before the call, for causal attention.
};

/// The keys and values of the positions so far, for one layer of attention while it generates:
///
///   const auto [keys, values, offset] = cache.append(k, v);
///   attention(q, keys, values, {.causal = true, .query_offset = offset});
///
/// It keeps room to spare, so a step copies only its own positions. Gradients reach all the steps
/// that were recorded, at the price of a copy of the past in each. A copy of a cache goes on apart
/// from it. It is no module, and state dicts and checkpoints leave it out. It is for the op
/// `attention`; MultiheadAttention and the Transformer layers take no cache.
class KeyValueCache {
 public:
  /// Adds floats [..., positions, D] and [..., positions, E]. Throws, and changes nothing, unless
  /// they are as the earlier ones in their other axes, dtype and device.
  CachedHeads append(const Variable& keys, const Variable& values);

  /// The number of positions, which is the `offset` of the next step's `rotary_embedding`.
  int64_t length() const { return keys_.defined() ? length_ : 0; }

  /// Keeps the first positions, as after a draft that was not accepted. Throws for more than it
  /// has.
  void truncate(int64_t length);
  /// Keeps these entries of the first axis, in this order, as a beam search does. They may repeat.
  void reorder(const Tensor& ids);
  /// Frees its memory. The next keys may have any shape.
  void clear() { *this = {}; }

 private:
  // Whether no result, graph or other cache depends on what lies past its length. Copies lack that.
  struct Claim {
    Claim() = default;
    Claim(const Claim& /*other*/) noexcept {}
    // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): giving it up is always safe.
    Claim& operator=(const Claim& /*other*/) noexcept {
      is_held = false;
      return *this;
    }
    ~Claim() = default;

    bool is_held = false;
  };

  Variable extended(const Variable& room, const Variable& more) const;

  Variable keys_, values_;  // With their room to spare.
  int64_t length_ = 0;
  Claim spare_room_;
};

}  // namespace reel::nn
