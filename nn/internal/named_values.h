#pragma once

#include <reel/nn/module.h>

// `state_dict` and `load_state_dict`, for any list of a module's variables.
namespace reel::detail {

nn::StateDict copies_of(const std::vector<nn::NamedParameter>& own);

LoadReport load_into(const char* op, const std::vector<nn::NamedParameter>& own,
                     const nn::StateDict& values, const nn::StateDictOptions& options);

}  // namespace reel::detail
