#pragma once

#include <vector>

#include <reel/autograd/internal/spread.h>
#include <reel/dist/slicing.h>

namespace reel::detail {

/// The rows of a tensor that one rank looks after: from `begin`, every `step`-th, short of `end`.
struct Share {
  int rank = 0;
  int64_t begin = 0, end = 0, step = 1;

  int64_t count() const { return count_below(end); }
  int64_t count_below(int64_t row) const;
  /// A view of them, and one of those that are among the rows of a piece.
  Tensor in(const Tensor& whole) const { return rows_of(whole, begin, end, step); }
  Tensor in(const Tensor& rows, const Piece& piece) const;
  /// The latter again, given all of its own.
  Tensor own_in(const Tensor& own, const Piece& piece) const;

  /// The ids in the tensor of the rows at these places among its own.
  Tensor to_ids(const Tensor& places) const;
};

/// A tensor's shares, in order. No rank has two.
class Partition {
 public:
  Partition() = default;
  /// Server i is rank `first_rank + i`.
  static Partition of_blocks(const Variable& param, const std::vector<dist::Block>& blocks,
                             int first_rank);
  /// Row i is on server i mod `servers`.
  static Partition interleaved(const Variable& param, int servers, int first_rank);

  /// Of what goes with the tensor's rows, or if it is not cut, with all of it.
  Partition for_slot(const Shape& slot_shape) const;

  const std::vector<Share>& shares() const { return shares_; }
  /// Null if it has none.
  const Share* share_of(int rank) const;

  /// A share's ids in a list: their places among its own rows, and where they stand in the list.
  struct Found {
    Tensor places, positions;
  };
  /// For each share, of checked ids.
  std::vector<Found> sort_out(const Tensor& ids) const;

  Shape shape;
  DType dtype = DType::f32;
  Device device;

 private:
  explicit Partition(const Variable& param)
      : shape(param.shape()), dtype(param.dtype()), device(param.device()) {}

  std::vector<Share> shares_;
};

/// At unique places, which are on the CPU. The rows are anywhere.
void overwrite_rows(const Tensor& table, const Tensor& places, const Tensor& rows);

/// For ranks that all take part.
std::vector<Partition> balanced_partitions(const std::vector<Variable>& params, int ranks);

}  // namespace reel::detail
