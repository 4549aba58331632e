#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <reel/nn/module.h>

namespace reel::nn {

/// Parts of one type, or derived from it, named by their keys as in PyTorch: "left.weight". They
/// stay in the order in which they were inserted.
template <std::derived_from<Module> Part>
class ModuleDict : public Module {
 public:
  /// What a loop over it yields.
  struct Entry {
    std::string key;  ///< Its name among the parts.
    Part& part;       ///< It may be changed.
  };

  /// Moves one in. The key is new, not empty, and has no dot. The reference stays valid as the dict
  /// grows or moves.
  template <std::derived_from<Part> Next = Part>
  Next& insert(const std::string& key, Next part) {
    require_fresh_name("ModuleDict", key);
    return listed(key, add_module(key, std::move(part)));
  }
  /// Makes it as `Next(arguments...)` where it is to stay, so that it may point to itself.
  template <std::derived_from<Part> Next, class... Arguments>
  Next& insert(const std::string& key, Arguments&&... arguments) {
    require_fresh_name("ModuleDict", key);
    return listed(key, add_module<Next>(key, std::forward<Arguments>(arguments)...));
  }

  /// The number of parts.
  size_t size() const { return entries_.size(); }
  /// Whether it has a part under that key.
  bool contains(std::string_view key) const { return find(key) != nullptr; }
  /// Throws for a key that it lacks.
  Part& operator[](std::string_view key) const {
    if (Part* part = find(key)) return *part;
    std::string keys;
    for (const Entry& entry : entries_) keys += (keys.empty() ? "'" : ", '") + entry.key + "'";
    throw Error("ModuleDict: there is no part '" + std::string(key) + "'; it has " +
                (keys.empty() ? "none" : keys));
  }

  /// Over the entries, in order. `insert` invalidates iterators.
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + size(); }

 private:
  auto& listed(const std::string& key, auto& part) {
    entries_.push_back({key, part});
    return part;
  }

  Part* find(std::string_view key) const {
    for (const Entry& entry : entries_) {
      if (entry.key == key) return &entry.part;
    }
    return nullptr;
  }

  std::vector<Entry> entries_;
};

}  // namespace reel::nn
