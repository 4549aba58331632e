#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <reel/autograd/variable.h>

namespace reel::detail {

/// Values under keys. Thread-safe, and no lock is held while a value is destroyed.
class Properties {
 public:
  /// If not, it is empty.
  bool was_used() const { return was_used_.load(std::memory_order_acquire); }
  /// Empty where there is none.
  Property find(std::string_view key);
  /// An empty one removes it. Returns whether there was one.
  bool replace(std::string_view key, Property property);
  /// Makes this hold the very values that `other` holds.
  void share_all_of(Properties& other);

 private:
  std::mutex mutex_;
  std::vector<std::pair<std::string, Property>> entries_;
  std::atomic<bool> was_used_ = false;
};

}  // namespace reel::detail
