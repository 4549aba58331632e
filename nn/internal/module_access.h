#pragma once

#include <reel/nn/module.h>

namespace reel::detail {

/// What the library may ask of a module, and its users may not.
struct ModuleAccess {
  static const nn::Module& root(const nn::Module& module) { return module.root(); }
  /// What its state dict holds. A tied one is under each name.
  static std::vector<nn::NamedParameter> persistable(const nn::Module& module) {
    return module.persistable();
  }
  /// For messages: "'encoder.weight' of a Model".
  static std::string describe(const nn::Module& module, const Variable& own);
};

}  // namespace reel::detail
