#include <reel/autograd/internal/training_weights.h>

#include <reel/autograd/internal/annex.h>
#include <reel/base/internal/fail.h>

namespace reel::detail {

std::atomic<int> TrainingWeightsMark::count_ = 0;

void TrainingWeightsMark::set(bool is_set) {
  if (std::exchange(is_set_, is_set) != is_set) count_ += is_set ? 1 : -1;
}

void require_evaluation_weights(const char* op, const Variable& param) {
  if (!TrainingWeightsMark::is_any_set() || !param.defined()) return;
  const Annex* annex = find_annex(Access::vertex(param));
  if (annex == nullptr || !annex->training_weights.is_set()) return;
  fail(
      "{}: {} holds the weights that a schedule-free rule trains at, and not those to evaluate or "
      "save; let the scope from optimizer.training() end first",
      op, describe(param));
}

}  // namespace reel::detail
