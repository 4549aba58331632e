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
    for (int64_t i = 0; i < count; ++i) append(Part(arguments...));
  }

  /// Takes ownership. The reference stays valid as the list grows or moves.
  Part& append(Part part) {
    return parts_.emplace_back(add_module(std::to_string(size()), std::move(part)));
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
  std::vector<std::reference_wrapper<Part>> parts_;
};

}  // namespace reel::nn
