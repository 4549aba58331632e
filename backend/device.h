#pragma once

#include <cstdint>
#include <string>

namespace reel {

/// Where a tensor's memory is. The default is the CPU.
class Device {
 public:
  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  /// Names a GPU, whether or not it exists. Throws for a negative index.
  static Device cuda(int index = 0);

  constexpr bool is_cpu() const { return cuda_index_ < 0; }
  /// Which GPU; 0 for the CPU.
  constexpr int index() const { return is_cpu() ? 0 : cuda_index_; }
  constexpr bool operator==(const Device&) const = default;

 private:
  int32_t cuda_index_ = -1;
};

/// "cpu" or "cuda:0".
std::string to_string(Device device);

/// Whether tensors can be placed on a GPU. Reel has only a CPU back end, so this is false.
bool cuda_available();

}  // namespace reel
