#pragma once

#include <concepts>
#include <memory>

#include <reel/nn/module.h>

namespace reel::detail {

/// While it lives, the layers that this thread makes put off drawing their weights.
class UnfilledScope {
 public:
  struct Making;

  UnfilledScope();
  UnfilledScope(const UnfilledScope&) = delete;
  UnfilledScope& operator=(const UnfilledScope&) = delete;
  ~UnfilledScope();

 private:
  std::shared_ptr<Making> making_;
};

}  // namespace reel::detail

// Models whose weights are to come from a file, and so need not be drawn first.
namespace reel::nn {

/// Returns `make()`, as in `auto model = nn::unfilled([&] { return Model(config); });`. The weights
/// that Reel's layers would draw meanwhile are *unfilled*: they have a shape, a dtype and a device,
/// but no memory. One whose value `make` itself reads or writes is drawn after all.
///
/// `io::load_weights`, `load_state_dict` and `Checkpoint::load` fill them. Until then they can be
/// tied, frozen and converted by `Module::to`. Whatever needs a value throws, as a forward pass, an
/// optimizer or a save does.
template <std::invocable Make>
auto unfilled(Make make) {
  const detail::UnfilledScope scope;
  return make();
}

/// Draws the weights that are still unfilled as their layers would have, as for a new head that the
/// file lacks.
void draw_unfilled(Module& model);

}  // namespace reel::nn
