#pragma once

#include <cstddef>
#include <cstdint>

#include <reel/tensor/tensor.h>

namespace reel::io {

struct LoaderOptions {
  int64_t batch_size = 64;
  bool shuffle = true;
  /// An epoch's order depends on this and on the epoch's number, and on nothing else.
  uint64_t seed = 0;
  /// Leaves out a last batch that would be smaller than the others.
  bool drop_last = false;
};

/// Fresh tensors that the caller may keep or change.
struct Batch {
  Tensor inputs, targets;
};

/// Cuts a data set into batches. Each loop over it is the next epoch:
/// `for (auto [inputs, targets] : loader)`.
class DataLoader {
 public:
  /// Both have one row for each sample, in any dtype. `targets` may be undefined.
  DataLoader(Tensor inputs, Tensor targets, const LoaderOptions& options = {});

  struct End {};

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    Batch operator*() const { return loader_->batch(order_, index_); }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    void operator++(int) { ++index_; }
    bool operator==(End /*end*/) const { return index_ >= loader_->size(); }

   private:
    friend DataLoader;
    Iterator(const DataLoader& loader, Tensor order) : loader_(&loader), order_(std::move(order)) {}

    const DataLoader* loader_;
    Tensor order_;
    int64_t index_ = 0;
  };

  /// Starts the next epoch.
  Iterator begin();
  static End end() { return {}; }

  /// Batches in each epoch.
  int64_t size() const;

 private:
  Batch batch(const Tensor& order, int64_t index) const;

  Tensor inputs_, targets_;
  LoaderOptions options_;
  uint64_t epochs_begun_ = 0;
};

}  // namespace reel::io
