#pragma once

#include <atomic>

#include <reel/base/ref.h>

namespace reel {

namespace detail {

/// What a handle and its hook share. It outlives the hook, and does not keep its variable alive.
struct HookTicket : RefCounted {
  virtual ~HookTicket() = default;
  static void destroy(HookTicket* ticket) noexcept { delete ticket; }
  virtual bool cancel() = 0;
};

}  // namespace detail

/// Removes a hook on request. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  /// Of no hook.
  HookHandle() = default;
  /// Internal.
  explicit HookHandle(detail::Ref<detail::HookTicket> ticket) : ticket_(std::move(ticket)) {}

  /// Takes effect at once, also from inside a hook, and destroys the callable as soon as it is not
  /// running. True if the hook was still in place.
  bool remove() { return ticket_ && ticket_->cancel(); }

 private:
  detail::Ref<detail::HookTicket> ticket_;
};

}  // namespace reel
