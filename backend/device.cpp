#include <reel/backend/device.h>

#include <reel/base/internal/fail.h>

namespace reel {

Device Device::cuda(int index) {
  if (index < 0) detail::fail("Device::cuda: the index is {}; it must not be negative", index);
  Device device;
  device.cuda_index_ = index;
  return device;
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index());
}

bool cuda_available() { return false; }

}  // namespace reel
