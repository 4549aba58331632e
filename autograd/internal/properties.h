#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <reel/autograd/variable.h>
#include <reel/base/internal/mutex.h>

namespace reel::detail {

/// Values under keys. Thread-safe, and no lock is held while a value is destroyed.
class Properties {
 public:
  /// False means that it is empty, and takes no lock.
  bool was_used() const { return was_used_.load(std::memory_order_acquire); }
  /// Empty where there is none.
  Property find(std::string_view key);
  /// An empty one removes it. Returns whether there was one.
  bool replace(std::string_view key, Property property);
  /// For a new one: under keys that it lacks, it is to find what `other` has at that time.
  void inherit_from(Properties& other);

 private:
  struct Table {
    Mutex mutex;
    std::vector<std::pair<std::string, Property>> entries;
    std::shared_ptr<Table> inherited;
  };

  const std::shared_ptr<Table>& table();

  std::once_flag has_table_;
  std::shared_ptr<Table> table_;
  std::atomic<bool> was_used_ = false;
};

}  // namespace reel::detail
