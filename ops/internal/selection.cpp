#include <reel/ops/internal/selection.h>

#include <algorithm>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/kernels/places.h>
#include <reel/ops/indexing.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/indexing.h>

namespace reel::detail {
namespace {

int axes_under(const char* op, const Subscript& subscript) {
  const auto* indices = subscript.get_if<Tensor>();
  if (indices == nullptr) return subscript.is<int64_t>() || subscript.is<Slice>() ? 1 : 0;
  require_defined(op, *indices, "a tensor of indices");
  if (is_floating(indices->dtype())) {
    fail("{}: got {} indices of shape {}; they must be integers, or a boolean mask", op,
         indices->dtype(), indices->shape());
  }
  return indices->dtype() == DType::boolean ? indices->rank() : 1;
}

// How many axes an ellipsis stands for.
int axes_left_over(const char* op, const Shape& shape, const SubscriptList& subscripts) {
  int used = 0;
  int ellipses = 0;
  for (const Subscript& subscript : subscripts) {
    used += axes_under(op, subscript);
    ellipses += subscript.is<Ellipsis>() ? 1 : 0;
  }
  if (ellipses > 1) fail("{}: got {} ellipses; there may be only one", op, ellipses);
  if (used > shape.rank()) {
    fail("{}: the subscripts are for {} axes, but shape {} has {}", op, used, shape, shape.rank());
  }
  return shape.rank() - used;
}

}  // namespace

Selection::Selection(const char* op, const Variable& x, const SubscriptList& subscripts)
    : op_(op), view_(x) {
  require_dense(op, x);
  whole_ = x.shape();
  const int left_over = axes_left_over(op, whole_, subscripts);
  Shape kept;
  int axis = 0;
  int groups = 0;  // Of neighbouring tensors and integers.
  bool is_in_group = false;
  for (const Subscript& subscript : subscripts) {
    const bool was_in_group =
        std::exchange(is_in_group, subscript.is<Tensor>() || subscript.is<int64_t>());
    if (is_in_group && !was_in_group) place_ = ++groups == 1 ? kept.rank() : 0;
    if (const auto* indices = subscript.get_if<Tensor>()) {
      add_tensor(*indices, axis, kept);
    } else if (const auto* position = subscript.get_if<int64_t>()) {
      cut(axis, *position);
    } else if (const auto* bounds = subscript.get_if<Slice>()) {
      kept.push_back(cut(axis, *bounds));
      backwards_[kept.rank() - 1] = bounds->step < 0;
    } else if (subscript.is<NewAxis>()) {
      kept.push_back(1);
    } else {
      for (int i = 0; i < left_over; ++i) kept.push_back(whole_[axis++]);
    }
    axis += axes_under(op, subscript);
  }
  while (axis < whole_.rank()) kept.push_back(whole_[axis++]);
  if (kept != view_.shape()) view_ = reshape(view_, kept);
}

void Selection::cut(int axis, int64_t position) {
  const int64_t size = whole_[axis];
  if (position < -size || position >= size) {
    fail("{}: position {} is out of range for axis {} of {}; it must be in [{}, {})", op_, position,
         axis, whole_, -size, size);
  }
  if (position < 0) position += size;
  if (size > 1) view_ = slice(view_, axis, position, position + 1);
}

int64_t Selection::cut(int axis, const Slice& bounds) {
  if (bounds.step == 0)
    fail("{}: the step for axis {} of {} is 0; it must not be", op_, axis, whole_);
  const int64_t size = whole_[axis];
  // Going backwards, both bounds are one less than those of the same stretch going forwards.
  const int64_t shift = bounds.step < 0 ? 1 : 0;
  const auto edge = [&](std::optional<int64_t> bound, int64_t absent) {
    if (!bound) return absent;
    return std::clamp(*bound < 0 ? *bound + size : *bound, -shift, size - shift) + shift;
  };
  int64_t begin = edge(bounds.step < 0 ? bounds.stop : bounds.start, 0);
  const int64_t end = edge(bounds.step < 0 ? bounds.start : bounds.stop, size);
  const int64_t step = std::abs(std::max(bounds.step, -INT64_MAX));
  if (bounds.step < 0 && begin < end) begin += (end - begin - 1) % step;
  if (end - begin < size || step > 1) view_ = slice(view_, axis, begin, end, step);
  return view_.shape()[axis];
}

void Selection::add_tensor(const Tensor& indices, int axis, Shape& kept) {
  require_ids_within_reach(op_, view_.value(), indices);
  note_read(indices);
  const bool is_mask = indices.dtype() == DType::boolean;
  const Shape covered = whole_.part(axis, axis + (is_mask ? indices.rank() : 1));
  if (is_mask && indices.shape() != covered) {
    fail("{}: a mask of shape {} stands at axis {} of {}; its shape must be {}", op_,
         indices.shape(), axis, whole_, covered);
  }
  const int first = kept.rank();
  // A mask with no axes adds one, from which it picks all or nothing.
  for (const int64_t size : covered.rank() == 0 ? Shape{1} : covered) {
    kept.push_back(size);
    indexed_.set(kept.rank() - 1);
  }
  tensors_.push_back({indices, first, kept.rank()});
}

Tensor Selection::lone_mask() const {
  if (tensors_.size() != 1 || tensors_[0].indices.dtype() != DType::boolean) return {};
  Shape shape = tensors_[0].indices.shape();
  for (int axis = tensors_[0].end; axis < view_.rank(); ++axis) shape.push_back(1);
  return tensors_[0].indices.to(view_.device()).reshape(shape);
}

Selection::Picks Selection::picks() const {
  ScratchVector<Tensor> listed;
  Shape common;
  for (const Indexer& tensor : tensors_) {
    const bool is_mask = tensor.indices.dtype() == DType::boolean;
    listed.push_back(is_mask ? true_positions(tensor.indices) : tensor.indices);
    common = broadcast(common, listed.back().shape(), op_);
  }
  const bool is_one_mask = tensors_.size() == 1 && tensors_[0].indices.dtype() == DType::boolean;
  Tensor positions = is_one_mask ? listed[0] : Tensor();
  for (size_t i = 0; !is_one_mask && i < listed.size(); ++i) {
    positions = nested_positions(op_, positions, listed[i].expand(common),
                                 view_.shape().part(tensors_[i].first, tensors_[i].end).numel());
  }

  const int64_t count = common.numel();
  Picks result{
      {place_, positions.reshape({count}).to(view_.device()), indexed_, is_one_mask || count == 1}};
  for (int axis = 0; axis <= view_.rank(); ++axis) {
    if (result.flat.rank() == place_) {
      result.flat.push_back(count);
      for (const int64_t size : common) result.shape.push_back(size);
    }
    if (axis == view_.rank() || indexed_[axis]) continue;
    result.flat.push_back(view_.shape()[axis]);
    result.shape.push_back(view_.shape()[axis]);
  }
  return result;
}

Variable Selection::reversed(const Variable& x) const {
  if (backwards_.none()) return x;
  ScratchVector<int> axes;
  for (int axis = 0, free = 0; axis < view_.rank(); ++axis) {
    if (backwards_[axis]) axes.push_back(has_tensors() && free >= place_ ? free + 1 : free);
    if (!indexed_[axis]) ++free;
  }
  return flip(x, Axes(std::span<const int>(axes)));
}

}  // namespace reel::detail
