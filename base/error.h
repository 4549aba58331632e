#pragma once

#include <stdexcept>

namespace reel {

/// What Reel throws. The message names the operation, the actual values and the rule they break.
class Error : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

}  // namespace reel
