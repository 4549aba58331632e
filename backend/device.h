#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include <reel/base/named.h>
#include <reel/base/scoped_value.h>

namespace reel {

/// Where a tensor's memory is. The default is the CPU.
class Device {
 public:
  constexpr Device() = default;
  /// The same as `Device()`.
  static constexpr Device cpu() { return {}; }
  /// Names a GPU, whether or not it exists. Throws for a negative index.
  static Device cuda(int index = 0);

  /// False for a GPU.
  constexpr bool is_cpu() const { return cuda_index_ < 0; }
  /// Which GPU; 0 for the CPU.
  constexpr int index() const { return is_cpu() ? 0 : cuda_index_; }
  constexpr bool operator==(const Device&) const = default;

 private:
  int32_t cuda_index_ = -1;
};

/// "cpu" or "cuda:0".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

/// Whether this build has CUDA, and the machine a driver and a GPU.
bool cuda_available();

namespace detail {
extern constinit thread_local Device default_device;
}

/// Where this thread makes new tensors and modules, unless told otherwise. At first it is the CPU.
inline Device current_device() { return detail::default_device; }

/// Sets that while it lives. Throws for a device that is not there. Ops do not depend on it: their
/// results are where their inputs are.
class DeviceScope {
 public:
  [[nodiscard]] explicit DeviceScope(Device device, detail::Statement&& statement = {});

 private:
  detail::Named named_;
  detail::ScopedValue<Device> scope_;
};

/// Waits for all the work that a GPU has been given, and throws if some of it failed. On the CPU
/// there is nothing to wait for.
void synchronize(Device device = current_device());

}  // namespace reel
