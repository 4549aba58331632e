#pragma once

#include <string>
#include <vector>

#include <reel/nn/module.h>

namespace reel::nn {

/// Parts of one type, named by position as in PyTorch: "0.weight".
template <std::derived_from<Module> Part>
class ModuleList : public Module {
 public:
  ModuleList() = default;
  /// Of `count` parts, each made as `Part(arguments...)`.
  template <class... Arguments>
  explicit ModuleList(int64_t count, const Arguments&... arguments) {
    for (int64_t i = 0; i < count; ++i) append<Part>(arguments...);
  }

  /// Moves one in, which may be of a derived type. The reference stays valid as the list grows or
  /// moves.
  template <std::derived_from<Part> Next = Part>
  Next& append(Next part) {
    return listed(add_module(std::to_string(size()), std::move(part)));
  }
  /// Makes it as `Next(arguments...)` where it is to stay, so that it may point to itself.
  template <std::derived_from<Part> Next, class... Arguments>
  Next& append(Arguments&&... arguments) {
    return listed(add_module<Next>(std::to_string(size()), std::forward<Arguments>(arguments)...));
  }

  /// The number of parts.
  size_t size() const { return parts_.size(); }
  /// Throws for a position past the end.
  Part& operator[](size_t position) const {
    if (position >= size()) {
      throw Error("ModuleList: there is no part " + std::to_string(position) + "; it has " +
                  std::to_string(size()));
    }
    return parts_[position];
  }

  struct Iterator {
    Part& operator*() const { return *place; }
    Iterator& operator++() { return ++place, *this; }
    bool operator==(const Iterator&) const = default;

    const std::reference_wrapper<Part>* place;
  };
  /// Over the parts, in order. `append` invalidates iterators.
  Iterator begin() const { return {parts_.data()}; }
  Iterator end() const { return {parts_.data() + size()}; }

 private:
  auto& listed(auto& part) {
    parts_.emplace_back(part);
    return part;
  }

  std::vector<std::reference_wrapper<Part>> parts_;
};

}  // namespace reel::nn
