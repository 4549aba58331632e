// The CPU's kernel of each element-wise function.

#include <reel/kernels/formulas.h>

#include <reel/backend/cpu/vector_math.h>
#include <reel/kernels/cpu/program_steps.h>
#include <reel/kernels/formulas/list.h>

namespace reel::detail::cpu {
namespace {

template <class Function, int Count>
void map_vectors(DType computed, void* out, const Source* inputs, int64_t count) {
  visit_real(computed, [&]<class T>() {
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

}  // namespace

template <class Function>
void FormulaKernels<Function>::value(DType computed, void* out, const Source* inputs,
                                     int64_t count) {
  map_vectors<ValueOf<Function>, 2>(computed, out, inputs, count);
}

template <class Function>
void FormulaKernels<Function>::grad_a(DType computed, void* out, const Source* inputs,
                                      int64_t count) {
  if constexpr (HasGradA<Function>)
    map_vectors<GradientOf<Function, 0>, 4>(computed, out, inputs, count);
}

template <class Function>
void FormulaKernels<Function>::grad_b(DType computed, void* out, const Source* inputs,
                                      int64_t count) {
  if constexpr (HasGradB<Function>)
    map_vectors<GradientOf<Function, 1>, 4>(computed, out, inputs, count);
}

// The baseline's vectors already keep up with the memory. A boolean goes as u8.
template <class Function>
void FormulaKernels<Function>::of_integers(DType computed, void* out, const Source* inputs,
                                           int64_t count) {
  if constexpr (TakesIntegers<Function>) {
    visit_among(TypeList<int64_t, int32_t, int16_t, int8_t, uint8_t>(), computed, [=]<class T>() {
      const auto* a = static_cast<const T*>(inputs[0].array);
      const auto* b = static_cast<const T*>(inputs[1].array);
      std::transform(a, a + count, b, static_cast<T*>(out), IntegerValueOf<Function>());
    });
  }
}

template <class Function>
void map_elements(DType computed, void* out, const Source* inputs, int64_t count) {
  constexpr typename Function::Types kTypes;
  visit_among(kTypes, formulas::stand_in(kTypes, computed), [&]<class T>() {
    const auto* a = static_cast<const T*>(inputs[Function::has_mask ? 1 : 0].array);
    const auto* b = static_cast<const T*>(inputs[Function::has_mask ? 2 : 1].array);
    [[maybe_unused]] const auto* mask = static_cast<const uint8_t*>(inputs[0].array);
    simd::autovectorize([=] {
      for (int64_t i = 0; i < count; ++i) {
        if constexpr (Function::has_mask) {
          static_cast<T*>(out)[i] = Function::value(mask[i], a[i], b[i]);
        } else {
          using Result = decltype(Function::value(*a, *b));
          using Stored = std::conditional_t<std::is_same_v<Result, bool>, uint8_t, T>;
          static_cast<Stored*>(out)[i] = Function::value(a[i], b[i]);
        }
      }
    });
  });
}

constexpr std::array<MapKernel, kOperationCount> kOperationKernels = [] {
  std::array<MapKernel, kOperationCount> kernels{};
  for (size_t i = 0; i < kernels.size(); ++i) {
    visit_operation(static_cast<Operation>(i), [&]<class Function>(Function /*function*/) {
      kernels[i] = map_vectors<Function, kOperandCount<Function>>;
    });
  }
  return kernels;
}();

#define REEL_COMPILE_FORMULA(Formula) template struct FormulaKernels<formulas::Formula>;
REEL_FORMULAS(REEL_COMPILE_FORMULA)

#define REEL_COMPILE_FUNCTION(Function) \
  template void map_elements<formulas::Function>(DType, void*, const Source*, int64_t);
REEL_ELEMENT_FUNCTIONS(REEL_COMPILE_FUNCTION)

}  // namespace reel::detail::cpu
