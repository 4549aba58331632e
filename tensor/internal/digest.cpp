#include <reel/tensor/internal/digest.h>

#include <atomic>
#include <cstring>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/cuda/gpu.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

uint32_t digest_on_the_cpu(const Tensor& tensor) {
  constexpr int64_t kWord = sizeof(uint32_t);
  const auto* bytes = static_cast<const std::byte*>(tensor.raw_data());
  const auto size = static_cast<int64_t>(bytes_of(tensor));
  const int64_t words = size / kWord;
  std::atomic<uint32_t> total = 0;
  parallel_for(words, 4 * kGrain, [&](int64_t begin, int64_t end) {
    total += simd::vectorize<float>([=]<class>() {
      uint32_t sum = 0;
      auto place = static_cast<uint32_t>(begin);  // In lanes as narrow as the words.
      for (int64_t i = begin; i < end; ++i, ++place) {
        uint32_t word = 0;
        std::memcpy(&word, bytes + i * kWord, kWord);
        sum += digest_term(word, place);
      }
      return sum;
    });
  });
  if (size % kWord == 0) return total;
  uint32_t last_word = 0;
  std::memcpy(&last_word, bytes + words * kWord, size % kWord);
  return total + digest_term(last_word, size / kWord);
}

}  // namespace

std::vector<uint32_t> digests_of(std::span<const Tensor> tensors) {
  std::vector<uint32_t> digests(tensors.size());
  Tensor sums;  // On the first GPU among them, with 0 for the tensors that are elsewhere.
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    const Device device = tensors[i].device();
    REEL_ON_GPU(device) {
      if (!sums.defined()) sums = Tensor::zeros({std::ssize(tensors)}, DType::i32, device);
      gpu::add_digest(tensors[i].to(sums.device()).contiguous(), sums.slice(0, i, i + 1));
      continue;
    }
    digests[i] = digest_on_the_cpu(tensors[i].contiguous());
  }
  if (!sums.defined()) return digests;
  const std::vector<int32_t> found = sums.to_vector<int32_t>();
  for (size_t i = 0; i < digests.size(); ++i) digests[i] += static_cast<uint32_t>(found[i]);
  return digests;
}

}  // namespace reel::detail
