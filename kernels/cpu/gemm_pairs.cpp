// The product over panels for two bf16 operands, where the processor takes dot products of pairs.
// Nothing is widened: a step along k takes two terms, so it does twice the work of a multiply-add,
// and panels take half the room.
//
// oneDNN is only a little faster. It is also large, compiles code for each new shape, calls malloc
// in a warm step, and has no bf16 product on a processor with only AVX2.

#include <reel/kernels/cpu/gemm_panels.h>

namespace reel::detail {
namespace {

// Such processors have at least 1 MiB of second-level cache.
constexpr int64_t kPairBlockBytes = 2 * kPanelBlockBytes;

void multiply_pairs(const PanelBlock<float>& block) {
  with_pair_dot([p = block]<class V, class Dot>() {
    constexpr int64_t kWidth = kPanelWidth<V, Dot>;
    for (int64_t i = 0; i < p.rows; i += kPanelRows) {
      const float* panel = p.panels;
      int64_t j = 0;
      for (; j + kWidth / 2 < p.columns; j += kWidth, panel += p.panel_stride)
        multiply_panel_tile<V, kPanelRows, Dot::kVectors, Dot>(p, i, j, panel);
      if (j < p.columns) multiply_panel_tile<V, kPanelRows, Dot::kVectors / 2, Dot>(p, i, j, panel);
    }
  });
}

// Fewer rows would not pay for packing b, and fewer columns would leave most lanes empty.
bool suits_pairs(const Gemm& p) {
  return p.a.dtype() == DType::bf16 && p.b.dtype() == DType::bf16 && p.m >= 4 && p.n >= 12 &&
         p.k >= 2 && has_pair_dots();
}

void multiply_by_pairs(const Gemm& products) {
  const int64_t width = PairDot<true>::kVectors * simd::lane_count<float>();
  multiply_by_panels<float>(
      products, {2, width, kPairBlockBytes, pack_pair_rows, pack_pair_panels, multiply_pairs});
}

}  // namespace

namespace cpu {
extern const ProductMethod kPairProduct{"bf16 pairs", suits_pairs, multiply_by_pairs};
}

}  // namespace reel::detail
