#pragma once

#include <reel/nn/weighted_layer.h>

namespace reel::detail {

/// Samples are taken a few at a time, so that a temporary has about this many elements.
inline constexpr int64_t kMostSampleElements = 1 << 22;

/// One call of a layer, from which its parameters' gradients for single samples follow. They are in
/// f32 for halves.
class LayerCall {
 public:
  /// Whether it is one of the library's layers whose samples can be told apart.
  static bool can_follow(const nn::Layer& layer);
  LayerCall(nn::Layer& layer, const Variable& input, const Variable& output);

  /// As they were on the tape at the call.
  const Variable& input() const { return input_; }
  const Variable& output() const { return output_; }
  /// Those that are trainable.
  const std::vector<Variable>& parameters() const { return parameters_; }
  bool has_changed() const {
    return version() != version_ || layer_->is_training() != was_training_;
  }

  void set_output_gradient(const Variable& gradient);

  /// [end - begin, ...].
  Tensor gradients(const Variable& parameter, int64_t begin, int64_t end) const;
  /// The squares of all their norms, if those are cheaper than the gradients; else it is undefined.
  Tensor squared_norms(const Variable& parameter) const;

 private:
  uint64_t version() const;
  Tensor ids(int64_t begin, int64_t end) const;
  Tensor gradient_rows(int64_t begin, int64_t end) const;
  Tensor gradients_one_by_one(const Variable& parameter, int64_t begin, int64_t end) const;

  nn::WeightedLayer* layer_;
  bool was_training_;
  Variable input_, output_;
  std::vector<Variable> parameters_;
  uint64_t version_;
  Tensor output_gradient_;
};

}  // namespace reel::detail
