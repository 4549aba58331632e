#include <reel/tensor/internal/draw_log.h>

#include <reel/base/internal/fail.h>

namespace reel::detail {
namespace {

constinit thread_local DrawScope* innermost = nullptr;

}  // namespace

DrawScope::DrawScope(DrawLog* notes, const DrawLog* replayed)
    : notes_(notes), replayed_(replayed), outer_(innermost), innermost_(innermost, this) {}

Generator& DrawScope::source_for(Generator& asked) {
  return innermost == nullptr ? asked : innermost->redirect(asked);
}

Generator& DrawScope::redirect(Generator& asked) {
  if (replayed_ != nullptr) {
    if (next_ == replayed_->size()) {
      fail(
          "recompute or LBFGS: the function drew random numbers {} times at first, and more "
          "often when it ran again; it must do the same each time",
          next_);
    }
    return stand_in_ = (*replayed_)[next_++];
  }
  Generator& source = outer_ == nullptr ? asked : outer_->redirect(asked);
  notes_->push_back(source);
  return source;
}

}  // namespace reel::detail
