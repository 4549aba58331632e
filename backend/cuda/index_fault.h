#pragma once

#include <cstdint>
#include <string>

#include <reel/backend/device.h>

// A kernel cannot throw, and the host does not wait to ask it. So a bad index, or a step that
// meets NaN or an infinity, is noted on the device, where it stops optimizers, until the host next
// waits and reports it.
namespace reel::detail::gpu {

struct IndexFault {
  static constexpr int kOfAStep = 2;

  int is_set;  ///< 1 for an index.
  struct {
    const char *op, *item, *units;  ///< Host strings that live as long as the program.
    int64_t value, position, count;
  } finding;
  struct {
    const char* op;
    const std::string* complaint;  ///< Likewise.
  } step;
};

/// The device's record, in its own memory, for a kernel that may write to it.
IndexFault* watch_for_fault(Device device);
/// After the host has waited: throws for a fault, and forgets it.
void report_fault(Device device);

}  // namespace reel::detail::gpu
