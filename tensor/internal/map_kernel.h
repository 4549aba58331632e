#pragma once

#include <utility>

#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/tensor/internal/map.h>

namespace reel::detail {

/// The `MapKernel` of a function object that takes `Count` numbers of any type.
template <class Function, int Count>
void map_kernel(DType dtype, void* out, const Source* inputs, int64_t count) {
  visit_real(dtype, [&]<class T>() {
    simd::vectorize<T>([=]<class V>() {
      std::array<const T*, Count> arrays;
      std::array<V, Count> numbers;
      simd::unroll<Count>([&](auto i) {
        arrays[i] = static_cast<const T*>(inputs[i].array);
        numbers[i] = inputs[i].number;
      });
      simd::for_each_vector<V>(count, [&](auto at) {
        [&]<int... I>(std::integer_sequence<int, I...> /*indices*/) {
          at.store(static_cast<T*>(out),
                   Function()((arrays[I] == nullptr ? numbers[I] : at.load(arrays[I]))...));
        }(std::make_integer_sequence<int, Count>());
      });
    });
  });
}

}  // namespace reel::detail
