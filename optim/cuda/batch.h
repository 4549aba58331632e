#pragma once

#include <reel/backend/scratch.h>
#include <reel/optim/internal/gpu_pass.h>
#include <reel/tensor/tensor.h>

namespace reel::detail::gpu {

/// Updates on one GPU, of which there is at least one, with a copy of their list in its memory.
/// Each step uploads the list anew, because it holds that step's count and rates.
class Batch {
 public:
  using Bytes = std::span<const std::byte>;

  /// The updates must outlive it. Each upload costs the host as much as several launches, so it
  /// takes a step's `other` tables of plain structs along in its own.
  explicit Batch(std::span<const Update> updates, std::initializer_list<Bytes> other = {});

  Device device() const { return updates_.front().device; }
  /// That copy. Kernels may change its stages and norms.
  Update* table() const { return uploaded<Update>(0); }
  template <class Entry>
  Entry* other_table(size_t which) const {
    return uploaded<Entry>(2 + which);
  }

  /// These return `Squares`: one for each update, or two. A rule that needs no norms has zeros.
  Tensor measure_gradients() const;
  Tensor measure_norm_terms() const;
  /// Both pointers are to the GPU's memory.
  void try_out(Findings* findings, const int* is_wary = nullptr) const;
  /// One launch for each run of updates that share a rule and a dtype.
  void update(const int* halt = nullptr) const;

 private:
  GpuPass whole() const;
  template <class Entry>
  Entry* uploaded(size_t which) const {
    return reinterpret_cast<Entry*>(static_cast<std::byte*>(tables_.output_bytes()) +
                                    offsets_[which]);
  }

  std::span<const Update> updates_;
  ScratchVector<int64_t> starts_;
  Tensor tables_;  // The updates, the starts, and then the others.
  ScratchVector<int64_t> offsets_;
};

}  // namespace reel::detail::gpu
