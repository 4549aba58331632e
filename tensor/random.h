#pragma once

#include <array>
#include <cstdint>

#include <reel/tensor/tensor.h>

namespace reel {
namespace detail {
enum class Distribution;
struct PhiloxPlace;
}  // namespace detail

/// Restarts the stream that `Tensor::rand`, `Tensor::randn` and the initializers draw from. All
/// threads share it, and loaders that have no seed of their own follow it. A program starts as if
/// it had called `seed(0)`.
void seed(uint64_t value);

/// A stream of random numbers of its own. Each number is a function of the seed, the stream and its
/// position alone, so draws are the same on any number of threads and on any device. Not
/// thread-safe. The algorithm is Philox4x32-10.
class Generator {
 public:
  /// Generators that differ in either argument are independent.
  explicit constexpr Generator(uint64_t seed, uint64_t stream = 0) noexcept
      : seed_(seed), stream_(stream) {}

  /// Uniform on [0, 1), in any float dtype.
  Tensor rand(const Shape& shape, DType dtype = DType::f32, Device device = current_device());
  /// Standard normal, in any float dtype.
  Tensor randn(const Shape& shape, DType dtype = DType::f32, Device device = current_device());
  /// The integers from 0 to count - 1 in random order, as i64.
  Tensor randperm(int64_t count, Device device = current_device());
  /// Booleans that are true with this chance: those in which `rand` in f32 would be below it.
  Tensor bernoulli(const Shape& shape, double chance, Device device = current_device());

  /// Its seed, stream and position, which are all that there is to it.
  using Words = std::array<uint64_t, 3>;
  /// With these two, a stream can be put aside and resumed.
  Words words() const { return {seed_, stream_, position_}; }
  void set_words(const Words& words);

 private:
  Tensor draw(detail::Distribution distribution, const Shape& shape, DType dtype, Device device);
  /// The next blocks of the stream.
  detail::PhiloxPlace take(int64_t blocks);

  uint64_t seed_, stream_;
  uint64_t position_ = 0;
};

/// A copy of the shared stream as it stands, and the way back to one.
Generator random_state();
void set_random_state(const Generator& state);

}  // namespace reel
