#pragma once

#include <memory>
#include <optional>

namespace bench {

/// A function that gives what `make` gave at its first call. So only a case that uses a constant
/// makes it, and does so in its first forward pass, which is not timed.
template <class Make>
auto made_once(const Make& make) {
  using Made = decltype(make());
  return [make, made = std::make_shared<std::optional<Made>>()]() -> const Made& {
    return made->has_value() ? **made : made->emplace(make());
  };
}

}  // namespace bench
