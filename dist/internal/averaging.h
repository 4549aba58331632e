#pragma once

#include <span>
#include <string>
#include <vector>

#include <reel/dist/internal/link.h>
#include <reel/dist/internal/partition.h>

// Means of gradients over ranks. One that a rank lacks is undefined, and counts as zero. A mean is
// sparse if all its terms are, and undefined if it has none.
namespace reel::detail {

/// Without its graph. That of an f16 or bf16 parameter may be in f32.
Variable stored_gradient_of(const Variable& param);

/// Of dense and sparse terms, in their order, and then divided. f16 and bf16 are rounded once, and
/// not at all if some terms are in f32.
Variable sum_over(std::span<const Variable> terms, int64_t divisor);

/// Each of the first `trainers` ranks sends each share of its gradients to the rank that has it.
/// Returns the means of this rank's shares, which are empty where it has none.
std::vector<Variable> average_shares(Link& link, const std::string& call, int trainers,
                                     std::span<const Partition> partitions,
                                     std::span<const Variable> gradients);

/// Likewise, and then every rank gets the whole means.
std::vector<Variable> average_on_all(Link& link, const std::string& call,
                                     std::span<const Partition> partitions,
                                     std::span<const Variable> gradients);

/// Reads what each rank sent, two tensors at a time: the places of rows, or undefined for all of a
/// share, and their values.
class RowReader {
 public:
  struct Rows {
    Tensor places, values;
  };

  RowReader(std::vector<Parcel> parcels, size_t first)
      : parcels_(std::move(parcels)), next_(parcels_.size(), first) {}

  Rows take(int rank) {
    Tensor* pair = &parcels_[rank][std::exchange(next_[rank], next_[rank] + 2)];
    return {std::move(pair[0]), std::move(pair[1])};
  }

 private:
  std::vector<Parcel> parcels_;
  std::vector<size_t> next_;
};

}  // namespace reel::detail
