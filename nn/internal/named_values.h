#pragma once

#include <reel/nn/module.h>

// `state_dict` and `load_state_dict`, for any list of a module's variables.
namespace reel::detail {

nn::StateDict copies_of(const std::vector<nn::NamedParameter>& own);

/// Named values that need not be in memory yet.
struct ValueSource {
  std::vector<std::string> names;  ///< Each once, in the order that is quickest to read.
  /// A tensor with the shape and dtype of the value at that index, and the value itself.
  std::function<Tensor(size_t index)> outline, read;
  bool is_in_memory = false;  ///< If not, a misfit of the outlines is reported before any read.
};

/// It reads only the values that fit, and writes nothing until it has read and checked them all.
LoadReport load_into(const char* op, const std::vector<nn::NamedParameter>& own,
                     const ValueSource& values, const nn::StateDictOptions& options);
LoadReport load_into(const char* op, const std::vector<nn::NamedParameter>& own,
                     const nn::StateDict& values, const nn::StateDictOptions& options);

}  // namespace reel::detail
