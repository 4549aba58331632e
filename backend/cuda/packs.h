#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include <cmath>

#include <reel/backend/cuda/launch.h>
#include <reel/backend/dtype.h>

// A thread takes four neighbouring elements, in one load or store where their address allows it.
namespace reel::detail::gpu {

template <class T>
struct alignas(sizeof(T) < 4 ? kPack * sizeof(T) : 16) Pack {
  constexpr T& operator[](int i) { return elements[i]; }
  constexpr const T& operator[](int i) const { return elements[i]; }

  std::array<T, kPack> elements;
};

/// `function` of their first elements, of their second ones, and so on.
template <class Function, class... Ts>
__device__ auto each(const Function& function, const Pack<Ts>&... packs) {
  return Pack<decltype(function(packs[0]...))>{
      {function(packs[0]...), function(packs[1]...), function(packs[2]...), function(packs[3]...)}};
}

template <class T>
__device__ Pack<T> operator+(const Pack<T>& a, const Pack<T>& b) {
  return each([](T x, T y) { return x + y; }, a, b);
}

constexpr Pack<int> places_in_a_pack() { return {{0, 1, 2, 3}}; }

/// `element(i)` for each i below `count`, and then zeros.
template <class Element>
__device__ auto first_of(int count, const Element& element) {
  using T = decltype(element(0));
  return each([&](int i) { return i < count ? element(i) : T{}; }, places_in_a_pack());
}

template <class T>
__device__ bool is_whole_pack(const T* first, int count) {
  return count == kPack && reinterpret_cast<uintptr_t>(first) % alignof(Pack<T>) == 0;
}

/// Memory past `count` elements is neither read nor written.
template <class T>
__device__ Pack<T> load(const T* from, int count) {
  if (is_whole_pack(from, count)) return *reinterpret_cast<const Pack<T>*>(from);
  return first_of(count, [&](int i) { return from[i]; });
}

template <class T>
__device__ void store(T* to, int count, const Pack<T>& pack) {
  if (is_whole_pack(to, count)) {
    *reinterpret_cast<Pack<T>*>(to) = pack;
    return;
  }
  for (int i = 0; i < kPack; ++i) {
    if (i < count) to[i] = pack[i];
  }
}

// The card's own conversions give the results of half.h, apart from which NaN they make.
__device__ inline float widen(DType half, uint16_t bits) {
#ifdef __CUDA_ARCH__
  if (half == DType::f16) return __half2float(__ushort_as_half(bits));
  return __bfloat162float(__ushort_as_bfloat16(bits));
#else
  if (half == DType::f16) return Float16::from_bits(bits);
  return BFloat16::from_bits(bits);
#endif
}

__device__ inline uint16_t narrow(DType half, float value) {
#ifdef __CUDA_ARCH__
  if (half == DType::f16) return __half_as_ushort(__float2half_rn(value));
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
  if (std::isnan(value)) return 0x7FFF;
  return half == DType::f16 ? Float16(value).bits() : BFloat16(value).bits();
#endif
}

__device__ inline Pack<float> widen(DType half, const Pack<uint16_t>& pack) {
  return each([&](uint16_t bits) { return widen(half, bits); }, pack);
}

/// From an array of `dtype`, which is T's, or else f16 or bf16 and T is float.
template <class T>
__device__ Pack<T> load_floats(DType dtype, const void* array, int64_t offset, int count) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_half(dtype))
      return widen(dtype, load(static_cast<const uint16_t*>(array) + offset, count));
  }
  return load(static_cast<const T*>(array) + offset, count);
}

template <class T>
__device__ void store_floats(DType dtype, void* array, int64_t offset, int count,
                             const Pack<T>& pack) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_half(dtype)) {
      return store(static_cast<uint16_t*>(array) + offset, count,
                   each([&](float value) { return narrow(dtype, value); }, pack));
    }
  }
  store(static_cast<T*>(array) + offset, count, pack);
}

template <class Body>
struct ByPacks {
  __device__ void operator()(int64_t pack) const {
    body(pack * kPack, pack_size(pack * kPack, size));
  }

  int64_t size;
  Body body;
};

/// `body(position, count)` for each pack of [0, size).
template <class Body>
void for_each_pack(Device device, int64_t size, const Body& body) {
  for_each(device, ceil_div(size, kPack), ByPacks<Body>{size, body});
}

}  // namespace reel::detail::gpu
