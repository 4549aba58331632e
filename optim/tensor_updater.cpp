#include <reel/optim/tensor_updater.h>

#include <cmath>
#include <set>

#include <reel/base/internal/fail.h>
#include <reel/optim/fused_update.h>

namespace reel::detail {
namespace {

struct Assignment {
  static constexpr const char* name = "Assignment";
  static constexpr std::array<const char*, 0> slot_names{};

  template <class Number>
  static void update(Number& p, const Number& g, Number* /*slots*/, const optim::Step& /*step*/) {
    p = g;
  }
};

const Updater& assignment() {
  static const auto& updater = *new FusedUpdater<Assignment, PortableVectors>({});
  return updater;
}

}  // namespace

TensorUpdater::TensorUpdater(const char* name, optim::ParameterFilter no_decay)
    : Updater({.name = name, .reach = Reach::tensor, .no_decay = std::move(no_decay)}) {}

std::vector<optim::Slot> TensorUpdater::slots_for(const Shape& shape) const {
  std::vector<optim::Slot> slots = unchecked_slots(shape);
  std::set<std::string> taken{"", "master", "totals", "updates"};
  for (const optim::Slot& slot : slots) {
    if (slot.name.find('.') != std::string::npos || !taken.insert(slot.name).second) {
      fail(
          "{}: it has a slot named '{}'; names must be distinct, not empty, without a dot, and "
          "not 'master', 'totals' or 'updates'",
          facts().name, slot.name);
    }
    if (!std::isfinite(slot.start))
      fail("{}: its slot '{}' starts at {}; that must be finite", facts().name, slot.name,
           slot.start);
  }
  return slots;
}

void TensorUpdater::update(std::span<const Span> spans) const { assignment().update(spans); }

void TensorUpdater::launch(const GpuPass& pass) const { assignment().launch(pass); }

}  // namespace reel::detail
