#pragma once

#include <cstdint>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

// How this thread rounds, and what it does with denormal numbers.
namespace reel::detail {

#if defined(__SSE2__)
inline constexpr uint64_t kFlushesDenormals = 0x8040;  // Results to zero; operands read as zero.
inline uint64_t float_mode() { return _mm_getcsr(); }
inline void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
inline constexpr uint64_t kFlushesDenormals = uint64_t{1} << 24;
inline uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
inline constexpr uint64_t kFlushesDenormals = 0;
inline uint64_t float_mode() { return 0; }
inline void set_float_mode(uint64_t /*mode*/) {}
#endif

/// While it lives, this thread treats denormal numbers as zero. An optimizer's moments decay into
/// that range, where many processors are a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals() { set_float_mode(saved_ | kFlushesDenormals); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_float_mode(saved_); }

 private:
  uint64_t saved_ = float_mode();
};

}  // namespace reel::detail
