#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <reel/autograd/load_report.h>
#include <reel/autograd/state.h>

namespace reel::nn {
class Module;
}

namespace reel::io {

/// For `Checkpoint::load`.
struct LoadOptions {
  /// False loads what fits and reports the rest, in place of throwing. Values that belong together,
  /// such as a parameter's slots and their count, then load all or none.
  bool strict = true;
  /// False leaves the stream that `seed` restarts as it is.
  bool random_state = true;
};

using reel::LoadReport;

/// The things that a run needs in order to go on as if it had never stopped. It holds their state
/// and that of the shared random stream; their options come from the code. On the same instruction
/// set, a resumed run has the bits of an unbroken one. Values are stored row-major, so the layout
/// may differ in a load, but dtypes must match. Tied weights are stored once, and also load untied.
///
/// It may be saved at any point of a run, even between two passes of a step: a load restores the
/// gradients that awaited a step, and clears the rest. Rates, attributes, clips and regularizers
/// that were changed while training replace those that the code has set, so to resume with another
/// rate, call `set_learning_rate` after the load. A file cannot hold a schedule, a custom clip or a
/// custom regularizer. If one was set while training, a step after a load throws until it is set
/// again.
///
/// If it holds something of dist/, all the ranks that train call `save` and `load` together, and
/// only the first touches the file.
class Checkpoint {
 public:
  /// Takes what `State::add` does: a module, an optimizer, an average, a loss scaler, a loader, a
  /// vector of Variables, a number. It keeps a reference, so the object must stay where it is. Its
  /// names in the file start with the key, which may be empty. Throws for a key that it has
  /// already, and for "reel" or one that starts with "reel.".
  template <class Object>
    requires requires(State& state, Object& object) { state.add("", object); }
  Checkpoint& add(const std::string& key, Object& object) {
    return add_listing(key, [&object](State& state) { state.add("", object); });
  }
  /// For temporary handles, as from `parameters()` or `weight()`.
  Checkpoint& add(const std::string& key, std::vector<Variable>&& variables);
  template <class Handle>
    requires std::same_as<Handle, Variable> || std::same_as<Handle, Tensor>
  Checkpoint& add(const std::string& key, Handle&& handle) {
    return add_listing(
        key, [kept = std::forward<Handle>(handle)](State& state) { state.add("", kept); });
  }

  /// As `add`, but a save leaves out the parameters that are frozen now, for as long as they stay
  /// frozen and keep their present values. So call it once the model is filled and frozen, as after
  /// `add_lora`. The file has a digest of each in its place, and a load checks that the model
  /// already has those same values. So to resume, first fill the model from the same files again.
  Checkpoint& add_trainable(const std::string& key, nn::Module& model);

  /// Writes a safetensors file, as atomically as `save_safetensors`.
  void save(const std::string& path) const;

  /// Checks everything before it changes anything. For a moment it holds the whole file in memory.
  LoadReport load(const std::string& path, const LoadOptions& options = {});

 private:
  struct Randomness;
  struct FrozenWeight {
    std::string key;
    Variable weight;
    uint32_t digest;
  };
  using Listing = std::function<void(State&)>;

  Checkpoint& add_listing(const std::string& key, Listing listing);
  void list_state(State& state, Randomness& random) const;
  void leave_out_frozen(std::map<std::string, Tensor>& tensors) const;

  std::map<std::string, Listing> listings_;
  std::vector<FrozenWeight> frozen_;
};

}  // namespace reel::io
