#include <reel/backend/dtype.h>

#include <array>
#include <ostream>

namespace reel {

std::string to_string(DType dtype) {
  constexpr std::array kNames{"boolean", "u8", "i32", "i64", "f16", "bf16", "f32", "f64"};
  const auto index = static_cast<size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "dtype " + std::to_string(index);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace reel
