// The digest of a tensor's bytes: each team sums the terms of one stretch of words.

#include <reel/tensor/cuda/views.h>
#include <reel/tensor/internal/digest.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail::gpu {

void add_digest(const Tensor& tensor, const Tensor& sum) {
  using Word = uint32_t;
  constexpr int64_t kWord = sizeof(Word);
  constexpr int64_t kStretch = 8192;
  const bool is_aligned = reinterpret_cast<uintptr_t>(tensor.raw_data()) % kWord == 0;
  const Tensor aligned = is_aligned ? tensor : tensor.clone();
  const auto* bytes = static_cast<const uint8_t*>(aligned.raw_data());
  const auto size = static_cast<int64_t>(bytes_of(aligned));
  const int64_t words = ceil_div(size, kWord);
  auto* total = static_cast<Word*>(sum.output_bytes());
  for_each_team(tensor.device(), ceil_div(words, kStretch), words < kStretch ? words : kStretch,
                [=] __device__(int64_t stretch, Team team) {
                  const int64_t first = stretch * kStretch;
                  const auto term = [&](int64_t i) -> Word {
                    const int64_t place = first + i;
                    if (place < size / kWord)
                      return digest_term(reinterpret_cast<const Word*>(bytes)[place], place);
                    Word last = 0;
                    for (int64_t at = size - 1; at >= place * kWord; --at)
                      last = last << 8 | bytes[at];
                    return digest_term(last, place);
                  };
                  const Word part =
                      team.sum(words - first < kStretch ? words - first : kStretch, term);
                  if (team.rank == 0) atomicAdd(total, part);
                });
}

}  // namespace reel::detail::gpu
