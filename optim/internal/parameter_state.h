#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/spread.h>
#include <reel/autograd/state.h>
#include <reel/optim/internal/catch_up.h>
#include <reel/optim/options.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// What a rule keeps for one parameter: its slots, its count of updates, and mostly an f32 master
/// copy if it is f16 or bf16. That is the last slot. The memory is allocated when it is first
/// needed.
class ParameterState {
 public:
  struct Progress {
    int64_t updates = 0;
    std::array<double, 2> totals = {};
  };

  /// The rule must outlive it. Throws if that refuses the parameter.
  ParameterState(Variable param, const Updater& rule,
                 std::optional<optim::StochasticRounding> rounding);

  const Variable& param() const { return param_; }
  const Updater& updater() const { return *updater_; }
  bool decays() const { return decays_; }
  /// What this process updates of it: at first, all.
  const Variable& part() const { return part_; }
  /// Before any memory is allocated. The part has every `row_step`-th row from `first_row`, and
  /// `spread` gives a slot as it lies on all processes.
  void confine_to(const Tensor& part, int64_t first_row, int64_t row_step,
                  std::function<Spread(size_t slot)> spread);
  bool is_confined() const { return static_cast<bool>(spread_); }
  void allocate();

  /// Points an update at its arrays, for its next step at this rate. One that `defers` is for
  /// listed rows, and the others are to catch up later.
  void prepare(Update& update, double lr, bool defers);
  void count_update();
  const Progress& progress() const { return progress_; }
  /// With no updates, the slots start anew.
  void set_progress(const Progress& progress);
  /// For updates that a GPU has dropped. It never moves forward.
  void go_back_to(const Progress& earlier);
  /// Whether the parameter has been given other memory, and the way to follow it.
  bool is_left_behind() const { return moves_ != annex_->moves; }
  void follow_parameter();

  // For a rule on whole tensors. The copies are row-major, and in the dtype of its steps.
  Variable copy_of_part();
  std::vector<Variable> copies_of_slots();
  /// Nobody else has their memory.
  void adopt_slots(std::span<const Variable> slots);

  /// Adds that much of slot 0 to the parameter. All processes of a team call it together.
  void shift_by(double factor);

  /// Of the slot on all processes together.
  const Shape& shape_of(size_t slot) const { return slots_[slot].shape; }
  DType dtype_of(size_t slot) const;
  /// Of its part, and not a copy. One with a number for each element lies as the part does.
  const Tensor& slot_memory(size_t slot);
  /// A copy. "master" is one too.
  Tensor slot(const std::string& name);
  void list_state(State& state);

 private:
  size_t master() const { return slots_.size() - 1; }
  bool has_master() const;
  bool has(size_t slot) const {
    return slot == master() ? has_master() : !slots_[slot].name.empty();
  }
  bool lies_as_the_part(size_t slot) const;
  void require_usable_layout() const;
  Tensor new_slot(size_t slot) const;
  void set_slot(size_t slot, Tensor memory);
  void prepare_master(Update& update, const Tensor& value);
  void distrust_master();

  Variable param_, part_ = param_;
  const Updater* updater_;
  const Annex* annex_ = &annex_of(Access::impl(param_));
  uint32_t moves_ = annex_->moves;
  Progress progress_;
  std::array<double, 2> next_totals_ = {};
  bool decays_;
  bool is_allocated_ = false, defers_ = false, updates_all_ = false;
  bool is_tried_ = false;  // Whether it has had an update since its values came from elsewhere.
  std::array<void*, kMaxSlots> data_ = {};  // Of the slots that spans update.
  std::vector<optim::Slot> slots_;
  std::vector<Tensor> memory_;  // Of each slot.
  std::optional<optim::StochasticRounding> rounding_;
  Dither dither_;
  uint64_t master_version_ = UINT64_MAX;  // Of the part, when all of the master last rounded to it.
  int64_t checks_left_ = 0;  // Elements to compare one by one, before a pass over all of them pays.
  std::function<Spread(size_t)> spread_;
  std::unique_ptr<CatchUp> catch_up_;  // After the slots, to which it writes when it dies.
};

}  // namespace reel::detail
