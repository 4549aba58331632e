#pragma once

#include <optional>
#include <string>
#include <vector>

#include <reel/nn/linear.h>

// Low-rank adapters, which tune a model while its own weights stay as they are. A Linear with one
// computes `linear(x) + lora_B(lora_A(dropout(x))) * alpha / rank`. Both are Linears among its
// parts, so copies, conversions, state dicts and checkpoints of the model include them.
//
// An adapter acts when its layer is called, so code that only reads `weight()` goes around it. In a
// MultiheadAttention, only "out_proj" is a Linear.
namespace reel::nn {

/// With the defaults of peft's LoraConfig.
struct LoraOptions {
  int64_t rank = 8;    ///< The width between "lora_A" and "lora_B".
  double alpha = 8;    ///< The adapter's output is scaled by alpha / rank. It is not saved.
  double dropout = 0;  ///< Of the adapter's input, in training.
  /// Of the adapters, in place of their Linears'. f32 beside f16 or bf16 needs an `Autocast`.
  std::optional<DType> dtype = {};
};

/// Gives an adapter to each Linear whose path is one of the targets, or ends in a dot and one of
/// them: "q_proj", or "layers.3.mlp.up_proj". Without targets, every Linear gets one. It then
/// freezes all parameters but the adapters', and returns those Linears' paths. Make the optimizer
/// afterwards.
///
/// An adapter has its Linear's device, and adds zeros at first. Throws, and changes
/// nothing, for a target that names no Linear, or a Linear that has an adapter already.
std::vector<std::string> add_lora(Module& model, const std::vector<std::string>& targets = {},
                                  const LoraOptions& options = {});

/// The adapters' weights, as for an optimizer or a small checkpoint. This and the functions below
/// throw for a model without adapters.
std::vector<Variable> lora_parameters(const Module& model);

/// As `state_dict`, with only the adapters: "<path>.lora_A.weight" [rank, in] and
/// "<path>.lora_B.weight" [out, rank].
StateDict lora_state_dict(const Module& model);
/// As `load_state_dict`, into the adapters that `add_lora` made. The names may start with
/// "base_model.model.", as those in peft's files do.
LoadReport load_lora_state_dict(Module& model, const StateDict& values,
                                const StateDictOptions& options = {});

/// Adds each adapter's product to its Linear's weight, rounding once, and removes the adapter. The
/// weights stay frozen. Throws, and changes nothing, if such a weight is tied to another module's,
/// or would not stay finite.
void merge_lora(Module& model);
/// Removes the adapters, and leaves the weights as they are.
void remove_lora(Module& model);

}  // namespace reel::nn
