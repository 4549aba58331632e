#pragma once

#include <type_traits>

/// Compiles only if each result has just that type, which a user's `auto` would take on.
template <class Wanted, class... Results>
void yields(const Results&... /*results*/) {
  static_assert((std::is_same_v<Wanted, Results> && ...));
}
