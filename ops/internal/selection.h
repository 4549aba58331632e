#pragma once

#include <reel/backend/scratch.h>
#include <reel/kernels/indexing.h>
#include <reel/ops/subscript.h>

namespace reel::detail {

/// What subscripts select from a variable: a view, and within it what the tensors pick.
class Selection {
 public:
  /// It checks all but the tensors' elements.
  Selection(const char* op, const Variable& x, const SubscriptList& subscripts);

  /// After integers, slices and new axes. It runs forwards where a step is negative.
  const Variable& view() const { return view_; }
  bool has_tensors() const { return !tensors_.empty(); }
  /// If the only tensor is a mask, that mask as it broadcasts to the view; else undefined.
  Tensor lone_mask() const;

  struct Picks {
    Spots spots;
    Shape flat;   ///< Of what the spots pick, which has one axis for the tensors.
    Shape shape;  ///< As the user sees that.
  };
  /// There must be tensors.
  Picks picks() const;

  /// Reverses the axes with negative steps, in something of the picks' flat shape, or without
  /// tensors of the view's.
  Variable reversed(const Variable& x) const;

 private:
  struct Indexer {
    Tensor indices;
    int first, end;  // The view's axes.
  };

  void cut(int axis, int64_t position);
  int64_t cut(int axis, const Slice& bounds);
  void add_tensor(const Tensor& indices, int axis, Shape& kept);

  const char* op_;
  Shape whole_;
  Variable view_;
  ScratchVector<Indexer> tensors_;
  std::bitset<kMaxRank> indexed_, backwards_;  // Of the view's axes.
  int place_ = 0;                              // How many axes come before the tensors' own.
};

}  // namespace reel::detail
