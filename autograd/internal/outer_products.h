#pragma once

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// Terms of a sum that are each a column times a row, as a weight's gradient is for one sample.
/// Adding one costs a pass over the whole matrix, so a recurrent net's wait and share that pass.
class OuterProducts {
 public:
  /// Copies both, which are contiguous f32 or f64 on the CPU and like the earlier ones.
  void push(const Tensor& column, const Tensor& row);
  bool is_full() const { return count_ == kMost; }

  /// With the bits of adding each in turn. Leaves none waiting.
  void add_to(const Tensor& sum);

 private:
  static constexpr int64_t kMost = 16;

  int64_t count_ = 0;
  Tensor terms_;  // [kMost, a row and then a column]
};

}  // namespace reel::detail
