#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace reel::detail {

/// The count behind a `Ref`. An object is born with one reference, which `Ref::adopt` takes.
class RefCounted {
 public:
  void retain() const noexcept { count_.fetch_add(1, std::memory_order_relaxed); }

  /// True if that was the last reference. A sole owner has nobody to race with, so the common
  /// case needs no locked instruction.
  [[nodiscard]] bool release() const noexcept {
    return has_one_owner() || count_.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

  bool has_one_owner() const noexcept { return count_.load(std::memory_order_acquire) == 1; }

 private:
  mutable std::atomic<uint32_t> count_{1};
};

/// A one-pointer shared handle. `T` is `RefCounted` and has a static `destroy(T*)`.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) noexcept : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && object_->release()) T::destroy(object_);
  }

  /// Takes over the reference that a new object is born with.
  static Ref adopt(T* object) noexcept {
    Ref ref;
    ref.object_ = object;
    return ref;
  }

  /// Adds a reference to an object that somebody else already owns.
  static Ref share(T* object) noexcept {
    object->retain();
    return adopt(object);
  }

  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

}  // namespace reel::detail
