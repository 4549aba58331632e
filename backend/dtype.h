#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include <reel/backend/half.h>

namespace reel {

/// The type of a tensor's elements.
enum class DType : uint8_t { boolean, u8, i32, i64, f16, bf16, f32, f64 };

/// True for f16, bf16, f32 and f64: those that can have a gradient.
constexpr bool is_floating(DType dtype) { return dtype >= DType::f16; }

namespace detail {
inline constexpr std::array<uint8_t, 8> kElementSizes{1, 1, 4, 8, 2, 2, 4, 8};

constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
}  // namespace detail

/// Bytes per element.
constexpr size_t size_of(DType dtype) {
  return detail::kElementSizes[static_cast<size_t>(dtype) % detail::kElementSizes.size()];
}

/// "f32", "i64", "boolean" and so on.
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The C++ types that a tensor can hold.
template <class T>
concept Element =
    std::is_same_v<T, bool> || std::is_same_v<T, uint8_t> || std::is_same_v<T, int32_t> ||
    std::is_same_v<T, int64_t> || std::is_same_v<T, long long> || std::is_same_v<T, Float16> ||
    std::is_same_v<T, BFloat16> || std::is_same_v<T, float> || std::is_same_v<T, double>;

/// Of a tensor that holds T. Both `int64_t` and `long long` give i64.
template <Element T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, bool>) return DType::boolean;
  if (std::is_same_v<T, uint8_t>) return DType::u8;
  if (std::is_integral_v<T>) return sizeof(T) == 4 ? DType::i32 : DType::i64;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  return std::is_same_v<T, Float16> ? DType::f16 : DType::bf16;
}

}  // namespace reel
