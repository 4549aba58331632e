#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string_view>
#include <typeinfo>

// Tells a std::function among the words of an object whose members cannot be listed. It has room
// for a small closure, of two words, and keeps a larger one on the heap.
//
// libstdc++'s is those two words, or a pointer to the large closure, and then two functions.
// libc++'s is a vtable, those two words, perhaps padding, and then a pointer to that vtable's
// place, or to one on the heap that the large closure follows.
namespace reel::detail {

using ObjectWords = std::span<const void* const>;

/// As code and vtables are, in the program or in a library.
inline bool is_in_a_binary(const void* address) {
  Dl_info ignored;
  return dladdr(address, &ignored) != 0;
}

#ifdef _LIBCPP_VERSION

/// The words of the small closure, if `words`, which lie at `place`, begin with such a function.
inline ObjectWords small_closure(ObjectWords words, const void* place) {
  const bool points_to_itself =
      (words.size() > 3 && words[3] == place) || (words.size() > 4 && words[4] == place);
  return points_to_itself && is_in_a_binary(words[0]) ? words.subspan(1, 2) : ObjectWords();
}

/// Null where nothing can be read, since the address may come from padding. The system tells that
/// of any path, where a plain read would crash.
__attribute__((no_sanitize("address", "thread"))) inline const void* word_at(const void* address) {
  if (address == nullptr || reinterpret_cast<uintptr_t>(address) % sizeof(void*) != 0)
    return nullptr;
  if (access(static_cast<const char*>(address), F_OK) != 0 && errno == EFAULT) return nullptr;
  return *static_cast<const void* const*>(address);
}

/// Whether these words, of an object and of its copy, begin with pointers to a large closure. The
/// first ones differ and point to neither object. There are four of each.
inline bool lead_to_large_closures(ObjectWords original, ObjectWords copy) {
  const auto* vtable = static_cast<const void* const*>(word_at(copy[0]));
  if (vtable == nullptr || vtable != word_at(original[0]) || !is_in_a_binary(vtable)) return false;
  // In front of a vtable is its type_info, here one of the kind for a class with a single base.
  const void* type = word_at(vtable - 1);
  return word_at(type) == word_at(&typeid(std::runtime_error)) &&
         std::string_view(static_cast<const std::type_info*>(type)->name())
                 .find("10__function6__func") != std::string_view::npos;
}

#else

inline ObjectWords small_closure(ObjectWords words, const void* /*place*/) {
  return words.size() > 3 && is_in_a_binary(words[2]) && is_in_a_binary(words[3]) ? words.first(2)
                                                                                  : ObjectWords();
}

inline bool lead_to_large_closures(ObjectWords original, ObjectWords copy) {
  return original[2] == copy[2] && original[3] == copy[3] && is_in_a_binary(copy[2]) &&
         is_in_a_binary(copy[3]);
}

#endif

}  // namespace reel::detail
