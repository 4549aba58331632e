// Folds along the innermost axis. The lanes share a block of a row, and meet at its end.

#include <reel/kernels/cpu/folding.h>

namespace reel::detail::cpu {
namespace {

// The most floats in one sum: each lane's chain of additions stays about 64 long.
int64_t floats_in_a_row_block() {
  const InstructionSet set = simd::active_set();
  if (set == InstructionSet::neon) return 1024;
  return set == InstructionSet::avx2 || set == InstructionSet::avx512 ? 2048 : 256;
}

// Calls `body<V>(block, row, offset, count)`.
template <class T, class Body>
void for_each_row_block(Extents size, int64_t longest, const Body& body) {
  const int64_t blocks = ceil_div(size.length, longest);
  const int64_t grain = grain_for(std::min(size.length, longest));
  parallel_for(size.outer * blocks, grain, [&](int64_t begin, int64_t end) {
    simd::vectorize<T>([=]<class V>() {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t row = blocks == 1 ? block : block / blocks;
        const int64_t first = (block - row * blocks) * longest;
        body.template operator()<V>(block, row, row * size.length + first,
                                    std::min(longest, size.length - first));
      }
    });
  });
}

// For `deviation_from`.
template <class V>
auto numbers_of_row(const auto& arrays, int64_t row) {
  return [&arrays, row](int place) {
    return arrays[place] == nullptr ? V(FoldRound::kNeutral[place]) : V(arrays[place][row]);
  };
}

Tensor fold_row_blocks(const FoldRound& round) {
  const int64_t longest = is_floating(round.x.dtype()) ? floats_in_a_row_block() : kIntegerBlock;
  Tensor totals = round.totals_for(ceil_div(round.size.length, longest));
  const auto of_floats = [&]<class Kind, class E>(Kind kind, const E* x) {
    using T = Widened<E>;
    const auto kernel = [=, arrays = round.arrays<T>(), out = totals.output_data<T>()]<class V>(
                            int64_t block, int64_t row, int64_t offset, int64_t count) {
      const Deviation<V> deviation = deviation_from<V>(numbers_of_row<V>(arrays, row));
      out[block] = kind.result(Kind::of_lanes(simd::fold_vectors<V>(
          count, Kind::kIdentity,
          [&](auto at) { return kind.term(at.load(x + offset), deviation); },
          [](const V& a, const V& b) { return Kind::combine(a, b); })));
    };
    for_each_row_block<T>(round.size, longest, kernel);
  };
  const auto of_integers = [&]<class Kind, class E>(Kind kind, const E* x) {
    auto* out = static_cast<typename Kind::Result*>(totals.output_bytes());
    const auto kernel = [=]<class V>(int64_t block, int64_t /*row*/, int64_t offset,
                                     int64_t count) {
      auto total = Kind::kIdentity;
      for (int64_t i = 0; i < count; ++i) total = Kind::combine(total, kind.term(x[offset + i]));
      out[block] = kind.result(total);
    };
    for_each_row_block<float>(round.size, longest, kernel);
  };
  visit_fold(round, of_floats, of_integers);
  return totals;
}

void differentiate_row_blocks(const FoldRound& round, const Tensor& slopes) {
  visit_float(round.x.dtype(), [&]<class E>() {
    const auto kernel = [kind = round.kind, arrays = round.arrays<Widened<E>>(),
                         x = round.x.data<E>(), out = slopes.output_data<E>()]<class V>(
                            int64_t /*block*/, int64_t row, int64_t offset, int64_t count) {
      const auto number = numbers_of_row<V>(arrays, row);
      const Deviation<V> deviation = deviation_from<V>(number);
      const V factor = number(FoldRound::kFactor);
      const V grad = number(FoldRound::kGrad);
      simd::cover_with_vectors<V>(count, [&](auto at) {
        at.store(out + offset, deviation.slope(kind, at.load(x + offset), factor, grad));
      });
    };
    for_each_row_block<Widened<E>>(round.size, floats_in_a_row_block(), kernel);
  });
}

}  // namespace

extern const FoldMethod kFoldRows{"fold_rows",
                                  [](const FoldRound& round) { return round.size.inner == 1; },
                                  fold_row_blocks, differentiate_row_blocks, finish_sums};

}  // namespace reel::detail::cpu
