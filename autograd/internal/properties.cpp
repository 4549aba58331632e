#include <reel/autograd/internal/properties.h>

#include <algorithm>

namespace reel::detail {
namespace {

auto entry_for(auto& entries, std::string_view key) {
  return std::find_if(entries.begin(), entries.end(),
                      [&](const auto& entry) { return entry.first == key; });
}

}  // namespace

Property Properties::find(std::string_view key) {
  if (!was_used()) return {};
  const std::scoped_lock lock(mutex_);
  const auto entry = entry_for(entries_, key);
  return entry == entries_.end() ? Property() : entry->second;
}

bool Properties::replace(std::string_view key, Property property) {
  const std::scoped_lock lock(mutex_);
  was_used_.store(true, std::memory_order_release);
  const auto entry = entry_for(entries_, key);
  if (entry == entries_.end()) {
    if (property) entries_.emplace_back(key, std::move(property));
    return false;
  }
  std::swap(entry->second, property);
  if (!entry->second) entries_.erase(entry);
  return true;
}

void Properties::share_all_of(Properties& other) {
  std::unique_lock lock(other.mutex_);
  const auto entries = other.entries_;
  lock.unlock();
  for (const auto& [key, property] : entries) replace(key, property);
}

}  // namespace reel::detail
