#include "by_hand.h"

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/vector_math.h>

namespace by_hand {
namespace {

using namespace reel;

constexpr int64_t kGrain = 1 << 14;

// Calls `body<V>(at)` for each vector of that many floats, on all threads.
void for_each_vector(int64_t count, const auto& body) {
  detail::parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
    simd::vectorize<float>([=]<class V>() {
      simd::for_each_vector<V>(end - begin, [&](auto at) {
        at.offset += begin;
        body(at);
      });
    });
  });
}

struct Swiglu {
  static constexpr const char* name = "swiglu";

  static Tensor forward(const Tensor& a, const Tensor& b) {
    Tensor y = Tensor::empty_like(a);
    for_each_vector(
        y.numel(), [a = a.data<float>(), b = b.data<float>(), y = y.output_data<float>()](auto at) {
          const auto x = at.load(a);
          at.store(y, x * detail::sigmoid(x) * at.load(b));
        });
    return y;
  }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_input(1);
  }
  static void backward(BackwardContext& pass) {
    Tensor of_a = Tensor::empty_like(pass.input_value(0));
    Tensor of_b = Tensor::empty_like(of_a);
    for_each_vector(of_a.numel(),
                    [a = pass.input_value(0).data<float>(), b = pass.input_value(1).data<float>(),
                     grad = pass.grad().value().data<float>(), of_a = of_a.output_data<float>(),
                     of_b = of_b.output_data<float>()](auto at) {
                      const auto x = at.load(a);
                      const auto share = detail::sigmoid(x);
                      const auto scaled = at.load(grad) * share;
                      at.store(of_a, scaled * at.load(b) * (1 + x * (1 - share)));
                      at.store(of_b, scaled * x);
                    });
    pass.send(0, std::move(of_a));
    pass.send(1, std::move(of_b));
  }
};

struct Rope {
  static constexpr const char* name = "rope";
  Tensor cosines, sines;

  Tensor turned(const Tensor& x, float direction) const {
    Tensor y = Tensor::empty_like(x);
    const int64_t length = x.shape()[1];
    const int64_t half = x.shape()[3] / 2;
    const int64_t row = x.shape()[2] * 2 * half;
    const auto* from = x.data<float>();
    auto* to = y.output_data<float>();
    const auto* all_cosines = cosines.data<float>();
    const auto* all_sines = sines.data<float>();
    detail::parallel_for(x.shape()[0] * length, kGrain / row, [&](int64_t begin, int64_t end) {
      simd::vectorize<float>([=]<class V>() {
        for (int64_t token = begin; token < end; ++token) {
          const int64_t angles = token % length * half;
          for (int64_t first = token * row; first < (token + 1) * row; first += 2 * half) {
            simd::for_each_vector<V>(half, [&](auto at) {
              const V cosine = at.load(all_cosines + angles);
              const V sine = at.load(all_sines + angles) * direction;
              const V a = at.load(from + first);
              const V b = at.load(from + first + half);
              at.store(to + first, a * cosine - b * sine);
              at.store(to + first + half, a * sine + b * cosine);
            });
          }
        }
      });
    });
    return y;
  }

  Tensor forward(const Tensor& x) const { return turned(x, 1); }
  void backward(BackwardContext& pass) const { pass.send(0, turned(pass.grad().value(), -1)); }
};

}  // namespace

Variable swiglu(const Variable& a, const Variable& b) { return run_op(Swiglu{}, a, b); }

Variable rope(const Variable& x, const Tensor& cosines, const Tensor& sines) {
  return run_op(Rope{cosines, sines}, x);
}

}  // namespace by_hand
