#pragma once

#include <fmt/core.h>
#if FMT_VERSION >= 110000  // Before, the lighter header had all that is needed.
#include <fmt/format.h>
#endif

#include <concepts>
#include <string>
#include <type_traits>

#include <reel/base/error.h>

namespace reel::detail {

template <class T>
concept HasToString = requires(const T& value) { is_a_type_of_reel(value); } &&
                      std::same_as<decltype(to_string(std::declval<const T&>())), std::string>;

/// Throws an Error with a formatted message. Arguments may be any type that has a `to_string`.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<const Args&...> message,
                                                 const Args&... args) {
  throw Error(fmt::format(message, args...));
}

}  // namespace reel::detail

namespace reel {
// It comes after the concept, which so finds it only for this namespace's types, and not for fmt's
// own, which have a `to_string` too.
void is_a_type_of_reel(const auto& value);
}  // namespace reel

template <reel::detail::HasToString T>
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    // Not format_to, which clang cannot link against an fmt 9 that g++ built.
    auto out = context.out();
    for (const char letter : to_string(value)) *out++ = letter;
    return out;
  }
};
