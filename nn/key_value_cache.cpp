#include <reel/nn/key_value_cache.h>

#include <reel/ops/indexing.h>
#include <reel/ops/internal/composite.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::nn {
namespace {

constexpr const char* kCache = "KeyValueCache";

void require_as_cached(const char* what, const Variable& more, const Variable& room,
                       int64_t length) {
  if (!room.defined()) return;
  const Shape cached = detail::resized(room.shape(), -2, length);
  if (detail::resized(more.shape(), -2, length) != cached || more.dtype() != room.dtype() ||
      more.device() != room.device()) {
    detail::fail(
        "{}: the new {} are {} {} on {}, and the cached ones {} {} on {}; they may differ only in "
        "length, so for another batch clear() it",
        kCache, what, more.dtype(), more.shape(), more.device(), room.dtype(), cached,
        room.device());
  }
}

}  // namespace

CachedHeads KeyValueCache::append(const Variable& keys, const Variable& values) {
  for (size_t i = 0; const Variable* given : {&keys, &values}) {
    detail::require_dense(kCache, *given, i++);
    detail::require_float(kCache, given->value());
  }
  if (keys.rank() < 2 || values.rank() < 2 || keys.shape()[-2] != values.shape()[-2]) {
    detail::fail(
        "{}: the keys are {} and the values {}; they must be [..., positions, D] and [..., "
        "positions, E]",
        kCache, keys.shape(), values.shape());
  }
  const int64_t before = length();
  const int64_t added = keys.shape()[-2];
  if (added > INT64_MAX / 2 - before)
    detail::fail("{}: it has {} positions and got {}, which is too many", kCache, before, added);
  require_as_cached("keys", keys, keys_, before);
  require_as_cached("values", values, values_, before);
  Variable all_keys = extended(keys_, keys);
  values_ = extended(values_, values);
  keys_ = std::move(all_keys);
  length_ = before + added;
  // A graph that saves the results would take a write beside them for a change.
  spare_room_.is_held = !is_recording();
  return {slice(keys_, -2, 0, length_), slice(values_, -2, 0, length_), before};
}

Variable KeyValueCache::extended(const Variable& room, const Variable& more) const {
  const int64_t before = length();
  if (is_recording() && (!more.stop_gradient() || (before > 0 && !room.stop_gradient())))
    return before == 0 ? clone(more) : concat({slice(room, -2, 0, before), more}, -2);
  const int64_t after = before + more.shape()[-2];
  Variable result;
  if (room.defined() && after <= room.shape()[-2] && (spare_room_.is_held || room.is_exclusive())) {
    result = room;
  } else {
    result = Tensor::zeros(detail::resized(more.shape(), -2, after + after / 2), more.dtype(),
                           more.device());
    if (before > 0)
      result.value().slice(-2, 0, before).copy_from(room.value().slice(-2, 0, before));
  }
  result.value().slice(-2, before, after).copy_from(more.value());
  return result;
}

void KeyValueCache::truncate(int64_t length) {
  if (length < 0 || length > this->length()) {
    detail::fail("{}: it cannot be cut to {} positions; it has {}", kCache, length, this->length());
  }
  if (length < length_) spare_room_.is_held = false;
  length_ = length;
}

void KeyValueCache::reorder(const Tensor& ids) {
  detail::require_defined(kCache, ids, "the tensor of ids");
  if (!keys_.defined()) return;
  if (ids.rank() != 1 || keys_.rank() < 3 || values_.rank() < 3 ||
      keys_.shape()[0] != values_.shape()[0]) {
    detail::fail(
        "{}: the ids are {}, the keys {} and the values {}; reorder takes a vector, and a batch as "
        "the first axis of both",
        kCache, ids.shape(), detail::resized(keys_.shape(), -2, length_),
        detail::resized(values_.shape(), -2, length_));
  }
  const Tensor rows = detail::checked_indices(kCache, ids, "id", keys_.shape()[0], "sequences");
  Variable chosen_keys = index_select(keys_, 0, rows);
  values_ = index_select(values_, 0, rows);
  keys_ = std::move(chosen_keys);
  spare_room_.is_held = !is_recording();
}

}  // namespace reel::nn
