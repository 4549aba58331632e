#pragma once

#include <reel/reel.h>

#include <stdexcept>

#include "yields.h"

namespace base_calls {

using namespace reel;

[[gnu::used]] inline void errors(const Tensor& t) {
  try {
    t.fill(0);
  } catch (const Error& error) {
    const std::runtime_error& general = error;
    yields<const char*>(general.what());
    throw Error(std::string("again"));
  }
  throw Error("of your own");
}

}  // namespace base_calls
