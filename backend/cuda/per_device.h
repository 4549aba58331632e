#pragma once

#include <vector>

#include <reel/backend/cuda.h>
#include <reel/backend/cuda/gpu.h>
#include <reel/base/internal/mutex.h>

namespace reel::detail::gpu {

/// One T for each GPU, made from its Device when it is first asked for. They are never destroyed,
/// since tensors in static variables and the CUDA runtime itself end in any order.
template <class T>
class PerDevice {
 public:
  static T& at(Device device) {
    require_available(device);
    const std::scoped_lock lock(all().mutex_);
    T*& made = all().made_[device.index()];
    if (made == nullptr) made = new T{device};
    return *made;
  }

  static std::vector<T*> in_use() {
    const std::scoped_lock lock(all().mutex_);
    std::vector<T*> made = all().made_;
    std::erase(made, nullptr);
    return made;
  }

 private:
  static PerDevice& all() {
    static auto* const table = new PerDevice;
    return *table;
  }

  Mutex mutex_;
  std::vector<T*> made_ = std::vector<T*>(cuda::device_count());
};

}  // namespace reel::detail::gpu
