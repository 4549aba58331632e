#pragma once

#include <optional>

#include <reel/nn/module.h>

namespace reel::detail {

/// The top of the tree of the first living module that added this parameter, or null.
const nn::Module* root_of(const Variable& param);

/// For messages: where a module other than `holder`, in any tree, has this parameter too.
std::optional<std::string> tie_of(const Variable& param, const nn::Module& holder);

}  // namespace reel::detail
