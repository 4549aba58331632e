#include <reel/tensor/random.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include <reel/backend/cpu/parallel.h>
#include <reel/base/internal/integers.h>
#include <reel/base/internal/mutex.h>
#include <reel/base/internal/option_checks.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/draw_log.h>
#include <reel/tensor/internal/loader_seeds.h>
#include <reel/tensor/internal/own_stream.h>
#include <reel/tensor/internal/samplers.h>
#include <reel/tensor/internal/shared_stream.h>

namespace reel {
namespace {

detail::Mutex shared_generator_mutex;
constinit Generator shared_generator(0);
constinit uint32_t process_number = 0;

template <class Use>
auto with_default_stream(const Use& use) {
  if (detail::own_stream != nullptr) return use(*detail::own_stream);
  const std::scoped_lock lock(shared_generator_mutex);
  return use(shared_generator);
}

template <class T>
void draw_narrow_normals(const detail::PhiloxPlace& first, T* values, int64_t count) {
  constexpr int64_t kTogether = 4 * detail::kNormalBlocks;
  const auto draw = [&](int64_t begin, int64_t end) {
    detail::NormalPairs pairs;
    for (int64_t done = begin * kTogether; done < end * kTogether; done += kTogether) {
      draw_normal_pairs(first, done / 4, pairs);
      for (int64_t i = 0; i < std::min(kTogether, count - done); ++i)
        values[done + i] = static_cast<T>(pairs[i & 1][i >> 1]);
    }
  };
  detail::parallel_for(detail::ceil_div(count, kTogether), detail::grain_for(4 * kTogether), draw);
}

template <class T>
void draw_on_threads(detail::Distribution distribution, const detail::PhiloxPlace& first,
                     const Tensor& out) {
  T* values = out.output_data<T>();
  const int64_t count = out.numel();
  if (detail::kPerBlock<T> == 4 && distribution == detail::Distribution::normal)
    return draw_narrow_normals(first, values, count);
  detail::parallel_for(detail::ceil_div(count, detail::kPerBlock<T>), detail::grain_for(32),
                       [&](int64_t begin, int64_t end) {
                         for (int64_t block = begin; block < end; ++block)
                           sample_into(values, count, distribution, first, block);
                       });
}

}  // namespace

detail::PhiloxPlace Generator::take(int64_t blocks) {
  Generator& source = detail::DrawScope::source_for(*this);
  const uint64_t next = source.position_ + static_cast<uint64_t>(blocks);
  return {source.seed_, std::exchange(source.position_, next), source.stream_};
}

Tensor Generator::draw(detail::Distribution distribution, const Shape& shape, DType dtype,
                       Device device) {
  if (!is_floating(dtype)) {
    detail::fail("{}: the dtype is {}; it must be a float type",
                 distribution == detail::Distribution::uniform ? "rand" : "randn", dtype);
  }
  Tensor result = Tensor::empty(shape, dtype, device);
  detail::visit(dtype, [&]<class T>() {
    if constexpr (is_floating(dtype_of<T>())) {
      const detail::PhiloxPlace first =
          take(detail::ceil_div(result.numel(), detail::kPerBlock<T>));
      REEL_ON_GPU(device) return detail::gpu::draw(distribution, first, result);
      draw_on_threads<T>(distribution, first, result);
    }
  });
  return result;
}

Tensor Generator::rand(const Shape& shape, DType dtype, Device device) {
  return draw(detail::Distribution::uniform, shape, dtype, device);
}

Tensor Generator::randn(const Shape& shape, DType dtype, Device device) {
  return draw(detail::Distribution::normal, shape, dtype, device);
}

Tensor Generator::bernoulli(const Shape& shape, double chance, Device device) {
  detail::require_chance("bernoulli", "the chance", chance);
  Tensor result = Tensor::empty(shape, DType::boolean, device);
  const int64_t blocks = detail::ceil_div(result.numel(), 4);
  const detail::PhiloxPlace first = take(blocks);
  REEL_ON_GPU(device) {
    detail::gpu::flip_coins(first, chance, result);
    return result;
  }
  bool* flips = result.output_data<bool>();
  detail::parallel_for(blocks, detail::grain_for(8), [&](int64_t begin, int64_t end) {
    detail::flip_coins({first.key, first.position + static_cast<uint64_t>(begin), first.stream},
                       chance, flips + 4 * begin, std::min(4 * end, result.numel()) - 4 * begin);
  });
  return result;
}

Tensor Generator::randperm(int64_t count, Device device) {
  if (count < 0) detail::fail("randperm: the count is {}; it must not be negative", count);
  const Tensor result = Tensor::empty({count}, DType::i64, Device::cpu());
  auto* order = result.output_data<int64_t>();
  std::iota(order, order + count, 0);
  const detail::PhiloxPlace first = take(std::max<int64_t>(count - 1, 0));
  // Not std::shuffle, whose result differs between standard libraries. The bias is count / 2^64.
  for (int64_t i = count - 1; i > 0; --i) {
    const detail::PhiloxBlock block = first.block(count - 1 - i);
    std::swap(order[i], order[detail::join(block[0], block[1]) % static_cast<uint64_t>(i + 1)]);
  }
  return result.to(device);
}

void Generator::set_words(const Words& words) {
  *this = Generator(words[0], words[1]);
  position_ = words[2];
}

void seed(uint64_t value) {
  set_random_state(Generator(value));
  if (detail::own_stream == nullptr) detail::restart_loader_seeds(value);
}

Generator random_state() {
  return with_default_stream([](const Generator& stream) { return stream; });
}

void set_random_state(const Generator& state) {
  with_default_stream([&](Generator& stream) { stream = state; });
}

Tensor detail::draw_from(Generator* generator, FunctionRef<Tensor(Generator&)> draw) {
  return generator != nullptr ? draw(*generator) : with_default_stream(draw);
}

Tensor detail::draw_apart(Generator* generator, FunctionRef<Tensor(Generator&)> draw) {
  if (generator != nullptr || own_stream != nullptr) return draw_from(generator, draw);
  return draw_from(nullptr, [&](Generator& shared) {
    const auto [key, stream, position] = shared.words();
    Generator own(0);
    own.set_words({key, stream ^ uint64_t{process_number} << 32, position});
    Tensor drawn = draw(own);
    shared.set_words({key, stream, own.words()[2]});
    return drawn;
  });
}

void detail::set_process_number(uint32_t number) {
  const std::scoped_lock lock(shared_generator_mutex);
  process_number = number;
}

Tensor Tensor::rand(const Shape& shape, DType dtype, Device device) {
  return detail::draw_from(nullptr,
                           [&](Generator& shared) { return shared.rand(shape, dtype, device); });
}

Tensor Tensor::rand_like(const Tensor& other) {
  return rand(other.shape(), other.dtype(), other.device());
}

Tensor Tensor::randn_like(const Tensor& other) {
  return randn(other.shape(), other.dtype(), other.device());
}

Tensor Tensor::randn(const Shape& shape, DType dtype, Device device) {
  return detail::draw_from(nullptr,
                           [&](Generator& shared) { return shared.randn(shape, dtype, device); });
}

}  // namespace reel
