#include <reel/backend/cuda/index_fault.h>

#include <atomic>

#include <reel/backend/cuda/per_device.h>
#include <reel/backend/cuda/runtime.h>
#include <reel/backend/cuda/staging.h>
#include <reel/base/internal/fail.h>

namespace reel::detail::gpu {
namespace {

struct Record {
  explicit Record(Device device)
      : fault(static_cast<IndexFault*>(allocate(device, sizeof(IndexFault)))) {
    clear(device);
  }

  // It waits, because any stream may read the record next.
  void clear(Device device) const {
    const IndexFault none{};
    Staged::upload(device, &none, fault, sizeof(none)).wait();
  }

  IndexFault* fault;
  std::atomic<bool> is_watched = false;
};

}  // namespace

IndexFault* watch_for_fault(Device device) {
  Record& record = PerDevice<Record>::at(device);
  record.is_watched = true;
  return record.fault;
}

void report_fault(Device device) {
  const Record& record = PerDevice<Record>::at(device);
  if (!record.is_watched) return;
  const Staged copy = Staged::download(device, record.fault, sizeof(IndexFault));
  const auto& [is_set, fault, step] = *static_cast<const IndexFault*>(copy.wait());
  if (is_set == 0) return;
  record.clear(device);
  if (is_set == IndexFault::kOfAStep) {
    fail(
        "{}: {}. {} runs behind the program, so this comes late; nothing was changed by that step "
        "or by any there since. To go on past such steps, use OnNonFinite::skip",
        step.op, *step.complaint, device);
  }
  fail(
      "{0}: {1} {2} at position {3} is out of range for {4} {5}; it must be in [0, {4}). {6} runs "
      "behind the program, so this comes late; no optimizer has written to a parameter there since",
      fault.op, fault.item, fault.value, fault.position, fault.count, fault.units, device);
}

}  // namespace reel::detail::gpu
