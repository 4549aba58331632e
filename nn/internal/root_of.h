#pragma once

#include <reel/nn/module.h>

namespace reel::detail {

/// The top of the tree of modules that first added this parameter, or null if none that is alive
/// did.
const nn::Module* root_of(const Variable& param);

}  // namespace reel::detail
