#pragma once

#include <unordered_set>
#include <vector>

#include <reel/autograd/variable.h>

namespace reel::detail {

/// Keeps the first item for each variable.
template <class Item, class VariableOf>
void remove_repeats(std::vector<Item>& items, const VariableOf& variable_of) {
  std::unordered_set<const Vertex*> seen;
  std::erase_if(items, [&](const Item& item) {
    return !seen.insert(&Access::vertex(variable_of(item))).second;
  });
}

}  // namespace reel::detail
