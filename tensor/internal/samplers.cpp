#include <reel/tensor/internal/samplers.h>

#include <reel/backend/cpu/simd.h>

namespace reel::detail {

void draw_normal_pairs(const PhiloxPlace& first, int64_t index, NormalPairs& pairs) {
  simd::vectorize<double>([=, &pairs]<class V>() {
    auto& lefts = pairs[0];
    auto& rights = pairs[1];
    for (int64_t i = 0; i < kNormalBlocks; ++i) {
      const PhiloxBlock block = first.block(index + i);
      simd::unroll<2>([&](auto pair) {
        lefts[2 * i + pair] = block[2 * pair] * 0x1p-32;
        rights[2 * i + pair] = block[2 * pair + 1] * 0x1p-32;
      });
    }
    simd::for_each_vector<V>(2 * kNormalBlocks, [&](auto at) {
      const V radius = sqrt(-2 * log(1 - at.load(lefts.data())));
      const V angle = 2 * std::numbers::pi * at.load(rights.data());
      at.store(lefts.data(), radius * cos(angle));
      at.store(rights.data(), radius * sin(angle));
    });
  });
}

}  // namespace reel::detail
