#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

namespace reel::simd {

/// A few floats or doubles that read like one number: what a formula runs on when it is compiled
/// outside the library. It is the compiler's own vector type, at the width that every 64-bit
/// processor has, so it needs no flags and no other library.
template <class T>
class Lanes {
  using Raw [[gnu::vector_size(16)]] = T;
  using Integer = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  using Bits [[gnu::vector_size(16)]] = Integer;

 public:
  using Scalar = T;
  static constexpr int64_t kLanes = 16 / sizeof(T);

  /// The lanes in which a comparison holds. As a member, it leads a call to `where` even when the
  /// other operands are plain numbers.
  struct Mask {
    friend Mask operator&(Mask a, Mask b) { return {a.bits & b.bits}; }
    friend Mask operator|(Mask a, Mask b) { return {a.bits | b.bits}; }
    friend Mask operator&&(Mask a, Mask b) { return a & b; }
    friend Mask operator||(Mask a, Mask b) { return a | b; }
    friend Mask operator!(Mask a) { return {~a.bits}; }
    Bits bits;
  };

  Lanes() = default;
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Lanes(Number value) : raw_(static_cast<T>(value) - Raw{}) {}

  static Lanes load(const T* from) { return load_first(from, kLanes); }
  void store(T* to) const { store_first(to, kLanes); }

  /// The other lanes are zero.
  static Lanes load_first(const T* from, int64_t count) {
    Lanes x;
    __builtin_memcpy(&x.raw_, from, count * sizeof(T));
    return x;
  }
  void store_first(T* to, int64_t count) const { __builtin_memcpy(to, &raw_, count * sizeof(T)); }

  static Mask first(int64_t count) {
    return generate([](int i) { return i; }) < count;
  }

  T sum_of_lanes() const {
    T sum = 0;
    for (int i = 0; i < kLanes; ++i) sum += raw_[i];
    return sum;
  }

  friend Lanes operator-(Lanes x) { return Lanes(-x.raw_); }
  friend Lanes operator+(Lanes a, Lanes b) { return Lanes(a.raw_ + b.raw_); }
  friend Lanes operator-(Lanes a, Lanes b) { return Lanes(a.raw_ - b.raw_); }
  friend Lanes operator*(Lanes a, Lanes b) { return Lanes(a.raw_ * b.raw_); }
  friend Lanes operator/(Lanes a, Lanes b) { return Lanes(a.raw_ / b.raw_); }
  Lanes& operator+=(Lanes other) { return *this = *this + other; }
  Lanes& operator-=(Lanes other) { return *this = *this - other; }
  Lanes& operator*=(Lanes other) { return *this = *this * other; }
  Lanes& operator/=(Lanes other) { return *this = *this / other; }

  friend Mask operator==(Lanes a, Lanes b) { return {a.raw_ == b.raw_}; }
  friend Mask operator!=(Lanes a, Lanes b) { return {a.raw_ != b.raw_}; }
  friend Mask operator<(Lanes a, Lanes b) { return {a.raw_ < b.raw_}; }
  friend Mask operator<=(Lanes a, Lanes b) { return {a.raw_ <= b.raw_}; }
  friend Mask operator>(Lanes a, Lanes b) { return b < a; }
  friend Mask operator>=(Lanes a, Lanes b) { return b <= a; }
  /// By the bits, since a user's -ffast-math takes x != x for false.
  friend Mask isnan(Lanes x) {
    constexpr Integer kMagnitude = std::numeric_limits<Integer>::max();
    constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
    constexpr Integer kInfinity = kMagnitude >> kFractionBits << kFractionBits;
    return {(__builtin_bit_cast(Bits, x.raw_) & kMagnitude) > kInfinity};
  }

  friend Lanes where(Mask mask, Lanes yes, Lanes no) {
    return Lanes(mask.bits ? yes.raw_ : no.raw_);
  }
  /// These two are NaN if either operand is.
  friend Lanes maximum(Lanes a, Lanes b) { return where((a < b) | isnan(b), b, a); }
  friend Lanes minimum(Lanes a, Lanes b) { return where((b < a) | isnan(b), b, a); }
  friend Lanes abs(Lanes x) { return where(x <= 0, 0 - x, x); }
  /// 0 for 0 and for NaN.
  friend Lanes sign(Lanes x) { return where(0 < x, 1, where(x < 0, -1, 0)); }

  friend Lanes sqrt(Lanes x) {
#if __has_builtin(__builtin_elementwise_sqrt)
    return Lanes(__builtin_elementwise_sqrt(x.raw_));
#elif __has_builtin(__builtin_ia32_sqrtps)
    if constexpr (sizeof(T) == 4) {
      return Lanes(__builtin_ia32_sqrtps(x.raw_));
    } else {
      return Lanes(__builtin_ia32_sqrtpd(x.raw_));
    }
#else
    return generate([&](int i) { return __builtin_sqrt(x.raw_[i]); });
#endif
  }

  // These go lane by lane, through the C library.
  friend Lanes exp(Lanes x) {
    return generate([&](int i) { return __builtin_exp(x.raw_[i]); });
  }
  friend Lanes log(Lanes x) {
    return generate([&](int i) { return __builtin_log(x.raw_[i]); });
  }
  friend Lanes tanh(Lanes x) {
    return generate([&](int i) { return __builtin_tanh(x.raw_[i]); });
  }
  friend Lanes pow(Lanes base, Lanes exponent) {
    return generate([&](int i) { return __builtin_pow(base.raw_[i], exponent.raw_[i]); });
  }

 private:
  explicit Lanes(Raw raw) : raw_(raw) {}

  template <class Lane>
  static Lanes generate(const Lane& lane) {
    Lanes result;
    for (int i = 0; i < kLanes; ++i) result.raw_[i] = static_cast<T>(lane(i));
    return result;
  }

  Raw raw_{};
};

}  // namespace reel::simd
