#include <reel/tensor/internal/digest.h>

#include <atomic>
#include <cstring>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/cuda/gpu.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

uint64_t digest_on_the_cpu(const Tensor& tensor) {
  constexpr int64_t kWord = sizeof(uint64_t);
  const auto* bytes = static_cast<const std::byte*>(tensor.raw_data());
  const auto size = static_cast<int64_t>(bytes_of(tensor));
  const int64_t words = size / kWord;
  std::atomic<uint64_t> total = 0;
  parallel_for(words, kGrain, [&](int64_t begin, int64_t end) {
    total += simd::vectorize<float>([=]<class>() {
      uint64_t sum = 0;
      for (int64_t i = begin; i < end; ++i) {
        uint64_t word = 0;
        std::memcpy(&word, bytes + i * kWord, kWord);
        sum += digest_term(word, i);
      }
      return sum;
    });
  });
  if (size % kWord == 0) return total;
  uint64_t last = 0;
  std::memcpy(&last, bytes + words * kWord, size % kWord);
  return total + digest_term(last, words);
}

}  // namespace

std::vector<uint64_t> digests_of(std::span<const Tensor> tensors) {
  std::vector<uint64_t> digests(tensors.size());
  Tensor sums;  // On the first GPU among them, with 0 for the tensors that are elsewhere.
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    const Device device = tensors[i].device();
    REEL_ON_GPU(device) {
      if (!sums.defined()) sums = Tensor::zeros({std::ssize(tensors)}, DType::i64, device);
      gpu::add_digest(tensors[i].to(sums.device()).contiguous(), sums.slice(0, i, i + 1));
      continue;
    }
    digests[i] = digest_on_the_cpu(tensors[i].contiguous());
  }
  if (!sums.defined()) return digests;
  const std::vector<int64_t> found = sums.to_vector<int64_t>();
  for (size_t i = 0; i < digests.size(); ++i) digests[i] += static_cast<uint64_t>(found[i]);
  return digests;
}

}  // namespace reel::detail
