#pragma once

#include <memory>
#include <vector>

#include <reel/autograd/internal/spread.h>

namespace reel::detail {

/// NCCL's direct ways between the GPUs of a crew.
class GpuLanes {
 public:
  /// All call it. It gives null, on all, in a build without NCCL or unless each has a GPU of its
  /// own.
  static std::unique_ptr<GpuLanes> connect(Crew& crew, Device device);

  /// Unless they were closed, it cuts short whatever is under way.
  virtual ~GpuLanes() = default;
  virtual Device device() const = 0;
  /// Queues those of these tensors, for and from each rank, that are on the device.
  virtual void transfer(const std::vector<Parcel>& sent, const std::vector<Parcel>& received) = 0;
  /// Whether the last transfer has ended. Throws if a lane has broken.
  virtual bool is_done() const = 0;
  /// In order, once all ranks have come to their end.
  virtual void close() noexcept = 0;
};

}  // namespace reel::detail
