#pragma once

#include <optional>

#include <reel/backend/scratch.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// The most elements in a span, unless it is one longer row.
inline constexpr int64_t kLargestSpan = 8192;

/// A span as the fused loop takes it, with all of its numbers in f32 or f64: its gradient summed
/// and widened, its master copy current, and copies in floats of what is kept only in bf16 or in
/// codes. A span fits in the cache, so these extra passes cost no memory traffic.
class StagedSpan {
 public:
  static bool is_needed(const Update& update) {
    return update.half != nullptr || is_half(update.gradient_dtype) || update.terms != nullptr ||
           update.updater->facts().has_coded_slots;
  }

  /// What it makes ready. With `copies`, an update of it changes nothing else.
  enum class Parts { gradient, all, copies };

  StagedSpan(const Span& span, Parts parts);
  StagedSpan(const StagedSpan&) = delete;
  StagedSpan& operator=(const StagedSpan&) = delete;

  const Span& span() const { return span_; }
  /// The numbers in the copy of that array.
  int64_t size_of_copy(size_t which) const;
  /// After an update: rounds the new values into the parameter and the codes.
  void store() const;

 private:
  void* take_room(int64_t count, DType dtype);
  void stage_gradient();
  void stage_parameter();
  void copy_array(size_t which);

  Span span_;
  const Update& update_ = *span_.update;
  std::array<void*, 1 + kMaxSlots> copies_ = {};
  // Enough for the update of a usual span, which so cannot run out of memory half way.
  alignas(kAlignment) std::array<std::byte, 3 * kLargestSpan * sizeof(double)> room_;
  size_t bytes_taken_ = 0;
  std::array<std::optional<ScratchArray<std::byte>>, 3 + kMaxSlots> more_rooms_;
};

}  // namespace reel::detail
