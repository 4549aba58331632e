#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace reel::detail {

/// False only while the C library knows that this process has never started a second thread.
inline bool may_have_threads() noexcept {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded == 0;
#else
  return true;
#endif
}

/// The count behind a `Ref`. An object is born with one reference, which `Ref::adopt` takes.
class RefCounted {
 public:
  void retain() const noexcept { add(1, std::memory_order_relaxed); }

  /// True if that was the last reference. A sole owner has nobody to race with, so the common
  /// case needs no locked instruction.
  [[nodiscard]] bool release() const noexcept {
    return has_one_owner() || add(-1, std::memory_order_acq_rel) == 1;
  }

  uint32_t owners() const noexcept { return count_.load(std::memory_order_acquire); }
  bool has_one_owner() const noexcept { return owners() == 1; }

 private:
  // Returns the count before. Programs of tiny ops, which feel locked instructions most, start no
  // threads.
  uint32_t add(int change, std::memory_order order) const noexcept {
    if (may_have_threads()) return count_.fetch_add(static_cast<uint32_t>(change), order);
    const uint32_t before = count_.load(std::memory_order_relaxed);
    count_.store(before + static_cast<uint32_t>(change), std::memory_order_relaxed);
    return before;
  }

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
    swap(other);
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

  void swap(Ref& other) noexcept { std::swap(object_, other.object_); }

  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

}  // namespace reel::detail
