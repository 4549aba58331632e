#include <reel/optim/internal/parameter_state.h>

#include <algorithm>

#include <reel/backend/cpu/half_arrays.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/logic.h>
#include <reel/optim/internal/parameter_list.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/philox.h>

namespace reel::detail {
namespace {

using Reach = Updater::Reach;

// The master's elements that no longer round to the parameter give way to the parameter's.
Tensor current_master(const Tensor& master, const Tensor& value) {
  const NoGrad no_grad;
  const Variable is_current = Variable(master.to(value.dtype())) == Variable(value);
  return where(is_current, Variable(master), Variable(value.to(DType::f32))).value().contiguous();
}

}  // namespace

ParameterState::ParameterState(Variable param, const Updater& rule,
                               std::optional<optim::StochasticRounding> rounding)
    : param_(std::move(param)),
      updater_(&rule.for_shape(param_.shape())),
      decays_(!rule.facts().no_decay || !rule.facts().no_decay(param_)),
      slots_(updater_->slots_for(param_.shape())),
      rounding_(rounding) {
  // It is brought up to its parameter before each use, so it needs no other start.
  slots_.push_back({"master", param_.shape()});
  memory_.resize(slots_.size());
  if (!is_remote(param_)) require_usable_layout();
}

bool ParameterState::has_master() const {
  return is_half(part_.dtype()) && !(rounding_ && part_.dtype() == DType::bf16);
}

bool ParameterState::lies_as_the_part(size_t slot) const {
  return slot == master() || updater_->facts().reach == Reach::element;
}

DType ParameterState::dtype_of(size_t slot) const {
  return updater_->facts().has_coded_slots && slot != master() ? DType::u8 : widened(part_.dtype());
}

void ParameterState::require_usable_layout() const {
  const Updater::Facts& facts = updater_->facts();
  const Tensor& memory = held_memory(part_);
  if (facts.reach != Reach::row || memory.is_contiguous()) return;
  if (!facts.has_coded_slots && has_whole_rows(memory)) return;
  fail(
      "{}: it works along the rows of {}, which is {}; make it row-major, as parameter() does, or "
      "give it another rule",
      facts.name, describe(param_), has_whole_rows(memory) ? "channels last" : "transposed");
}

void ParameterState::confine_to(const Tensor& part, int64_t first_row, int64_t row_step,
                                std::function<Spread(size_t slot)> spread) {
  part_ = part;
  part_.attributes() = param_.attributes();
  annex_of(Access::vertex(part_))
      .properties.inherit_from(annex_of(Access::vertex(param_)).properties);
  const int64_t width = part.rank() == 0 ? 1 : row_width(part.shape());
  dither_ = {.first = static_cast<uint32_t>(first_row * width),
             .gap = static_cast<uint32_t>((row_step - 1) * width)};
  spread_ = std::move(spread);
}

Tensor ParameterState::new_slot(size_t slot) const {
  const Tensor& memory = held_memory(part_);
  if (lies_as_the_part(slot)) return new_state_for(memory, slots_[slot].start);
  Shape shape = slots_[slot].shape;
  if (part_.shape() != param_.shape()) shape = shape_of_rows(shape, rows_in(part_.shape()));
  return Tensor::full(shape, slots_[slot].start, dtype_of(slot), memory.device());
}

void ParameterState::set_slot(size_t slot, Tensor memory) {
  if (slot != master() && updater_->facts().reach != Reach::tensor)
    data_[slot] = memory.defined() ? memory.output_bytes() : nullptr;
  memory_[slot] = std::move(memory);
}

void ParameterState::allocate() {
  if (is_allocated_) return;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (has(i)) set_slot(i, new_slot(i));
  }
  is_allocated_ = true;
}

// The master copy comes and goes with the dtype. A share on a server stays as it is.
void ParameterState::follow_parameter() {
  if (!is_left_behind()) return;
  require_usable_layout();
  catch_up_ = nullptr;
  const Tensor& part = held_memory(part_);
  for (size_t i = 0; i < slots_.size() && is_allocated_ && !is_confined(); ++i) {
    const Tensor& old = memory_[i];
    if (!has(i) || !old.defined()) {
      set_slot(i, has(i) ? new_slot(i) : Tensor());
    } else {
      set_slot(i,
               lies_as_the_part(i) ? following(part, old) : old.to(part.device()).to(dtype_of(i)));
    }
  }
  is_tried_ = false;
  distrust_master();
  moves_ = annex_->moves;
}

void ParameterState::prepare(Update& update, double lr, bool defers) {
  allocate();
  if (!defers && catch_up_ != nullptr) catch_up_->finish();
  const Tensor& value = defers ? held_memory(part_) : part_.value();
  update.parameter = const_cast<void*>(value.raw_data());
  update.slots = data_;
  update.step = {lr, progress_.updates + 1, widened(value.dtype()), decays_};
  if (updater_->facts().has_totals) {
    update.step.totals = progress_.totals;
    update.step.totals = next_totals_ = updater_->totals(update.step);
  }
  if (updater_->facts().reach == Reach::row) update.width = row_width(value.shape());
  if (is_half(value.dtype())) {
    update.half = std::exchange(update.parameter, nullptr);
    update.half_dtype = value.dtype();
    if (has_master()) {
      prepare_master(update, value);
    } else {
      update.dither = dither_;
      update.dither.key =
          philox(rounding_.value_or(optim::StochasticRounding()).seed, update.step.count, 0)[0];
    }
  }
  update.is_suspect = !is_tried_;
  defers_ = defers;
  if (!defers) return;
  if (catch_up_ == nullptr) catch_up_ = std::make_unique<CatchUp>(param_);
  catch_up_->prepare(update);
}

// An update compares what it reads of the master with the parameter, unless the version shows that
// nobody else has written. A dense one so makes all of the master current. Sparse ones never would,
// so for those a pass over the table does, as seldom as keeps its cost below that of comparing.
void ParameterState::prepare_master(Update& update, const Tensor& value) {
  update.parameter = memory_[master()].output_bytes();
  updates_all_ = update.rows != Update::Rows::listed;
  if (!value.device().is_cpu() || TensorAccess::may_change_unseen(value)) return;
  if (master_version_ != value.version() && !updates_all_)
    checks_left_ -= std::ssize(update.ids) * update.width;
  if (checks_left_ < 0) {
    parallel_for(update.size, kGrain, [&](int64_t begin, int64_t end) {
      widen_changed(value.dtype(), static_cast<const uint16_t*>(update.half) + begin,
                    static_cast<float*>(update.parameter) + begin, end - begin);
    });
    master_version_ = value.version();
    checks_left_ = update.size;
  }
  update.is_master_current = master_version_ == value.version();
}

void ParameterState::distrust_master() {
  master_version_ = UINT64_MAX;
  checks_left_ = 0;
}

void ParameterState::count_update() {
  progress_ = {progress_.updates + 1, next_totals_};
  is_tried_ = true;
  const Tensor& part = held_memory(part_);
  const bool is_master_current =
      std::exchange(updates_all_, false) || master_version_ == part.version();
  held_memory(param_).mark_changed();
  if (is_master_current) master_version_ = part.version();
  if (defers_) catch_up_->count_step();
}

void ParameterState::go_back_to(const Progress& earlier) {
  if (earlier.updates < progress_.updates) progress_ = earlier;
  is_tried_ = false;
}

void ParameterState::set_progress(const Progress& progress) {
  if (std::exchange(progress_, progress).updates == 0 || progress.updates > 0) return;
  distrust_master();
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (memory_[i].defined()) memory_[i].fill(slots_[i].start);
  }
}

Variable ParameterState::copy_of_part() {
  const Tensor& value = part_.value();
  if (has_master()) return current_master(memory_[master()], value);
  return is_half(value.dtype()) ? value.to(DType::f32) : value.clone();
}

std::vector<Variable> ParameterState::copies_of_slots() {
  std::vector<Variable> copies;
  copies.reserve(master());
  for (size_t i = 0; i < master(); ++i) copies.emplace_back(memory_[i].clone());
  return copies;
}

void ParameterState::adopt_slots(std::span<const Variable> slots) {
  for (size_t i = 0; i < slots.size(); ++i) memory_[i] = slots[i].value();
}

void ParameterState::shift_by(double factor) {
  const NoGrad no_grad;
  const Tensor& value = param_.value();
  const Variable old = has_master() ? slot("master") : value.to(widened(value.dtype()));
  const Tensor shifted = (old + factor * Variable(slot(slots_[0].name))).value();
  if (has_master() && spread_) {
    const int64_t height = rows_in(shifted.shape());
    spread_(master()).write({0, height, height}, shifted.to(Device::cpu()));
  } else if (has_master()) {
    memory_[master()].copy_from(shifted);
  }
  value.copy_from(shifted);
}

const Tensor& ParameterState::slot_memory(size_t slot) {
  allocate();
  if (catch_up_ != nullptr) catch_up_->show();
  if (slot == master() && is_confined()) distrust_master();  // A server is told of no load.
  return memory_[slot];
}

Tensor ParameterState::slot(const std::string& name) {
  std::vector<std::string> names;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!has(i) || names.emplace_back(slots_[i].name) != name) continue;
    const Tensor copy = (spread_ ? spread_(i).whole() : slot_memory(i).clone()).to(param_.device());
    return i != master() || is_remote(param_) ? copy : current_master(copy, param_.value());
  }
  fail("Optimizer::slot: {} has no slot '{}' for {}; with these options it has [{}]",
       updater_->facts().name, name, describe(param_), joined(names, ", "));
}

// Slots that never moved are left out, so frozen parameters cost nothing, and it does not matter
// whether they are frozen in the program that loads them.
void ParameterState::list_state(State& state) {
  if (catch_up_ != nullptr) catch_up_->show();
  state.add_whole("", [&] {
    state.on_load([this] {
      is_tried_ = false;
      distrust_master();
      catch_up_ = nullptr;
    });
    const bool has_moved = state.add_count("updates", progress_.updates) > 0;
    for (size_t i = 0; updater_->facts().has_totals && i < progress_.totals.size(); ++i) {
      constexpr double kLargest = std::numeric_limits<double>::max();
      state.add(fmt::format("totals.{}", i), progress_.totals[i], -kLargest, kLargest);
    }
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (!has(i)) continue;
      if (spread_) {
        state.add_spread(slots_[i].name, spread_(i), has_moved);
      } else if (has_moved) {
        state.add(slots_[i].name, slot_memory(i));
      }
      if (!has_moved && is_allocated_)
        state.on_load([this, i] { memory_[i].fill(slots_[i].start); });
    }
  });
  CatchUp::list_state(state, catch_up_, param_, /*has_velocity=*/master() > 0 && has(0));
}

}  // namespace reel::detail
