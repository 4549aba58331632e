#pragma once

#include <dlfcn.h>

namespace reel::detail {

/// The C function of that name, or null if no library in reach exports it. In a plugin, the
/// plugin's own dependencies are in reach. It stands in for an undefined weak symbol, which macOS's
/// linker refuses. It is slow, so keep the result.
template <class Signature>
Signature* loaded_function(const char* name) noexcept {
  void* const found = dlsym(RTLD_DEFAULT, name);
  if (found == nullptr) dlerror();  // The program must not take this failure for one of its own.
  return reinterpret_cast<Signature*>(found);
}

}  // namespace reel::detail
