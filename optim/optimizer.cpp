#include <reel/optim/optimizer.h>

#include <algorithm>
#include <cmath>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/watcher.h>
#include <reel/base/internal/option_checks.h>
#include <reel/base/internal/text.h>
#include <reel/optim/internal/parameter_list.h>
#include <reel/optim/internal/stages.h>
#include <reel/optim/internal/step_plan.h>

namespace reel::optim {

using detail::describe;
using detail::fail;

class Optimizer::Impl {
 public:
  Impl(std::unique_ptr<detail::Updater> updater, std::vector<Variable> params, Options options)
      : updater_(std::move(updater)), options_(std::move(options)), updated_memory_(params) {
    detail::check(options_.clip);
    detail::check(options_.regularizer);
    for (Variable& param : params) {
      detail::Annex& annex = annex_of(detail::Access::vertex(param));
      Entry& entry = entries_.emplace_back(Entry{std::move(param), &annex});
      if (annex.trainable) ensure_slots(entry);
    }
  }

  StepResult step() {
    if (is_stepping_) fail("Optimizer::step: it was called from its own regularizer or schedule");
    const detail::ScopedValue<bool> stepping(is_stepping_, true);
    const NoGrad no_grad;
    const RoleScope role(OpRole::optimize);
    StepResult result{.applied = false, .lr = next_rate(), .grad_norm = {}};
    detail::StepPlan plan(*updater_, options_, memory_);
    list_updates(plan, result.lr);
    if (!plan.run(result.grad_norm)) return result;
    for (Entry* entry : updated_) {
      ++entry->updates;
      entry->param.value().mark_changed();
    }
    ++applied_steps_;
    result.applied = true;
    return result;
  }

  void clear_grad() {
    for (const Entry& entry : entries_) entry.annex->replace_stored_gradient({});
  }

  Tensor slot(const Variable& param, const std::string& name) {
    if (!param.defined()) fail("Optimizer::slot: the parameter is an undefined Variable");
    const auto entry =
        std::ranges::find(entries_, find_annex(detail::Access::vertex(param)), &Entry::annex);
    if (entry == entries_.end())
      fail("Optimizer::slot: {} is not one of its parameters", describe(param));
    const std::span<const char* const> names = updater_->slot_names();
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) {
      fail("Optimizer::slot: {} has no slot '{}'; with these options it has [{}]", updater_->name(),
           name, detail::joined({names.begin(), names.end()}, ", "));
    }
    ensure_slots(*entry);
    return entry->slots[found - names.begin()].clone();
  }

 private:
  struct Entry {
    Variable param;
    detail::Annex* annex;
    int64_t updates = 0;
    std::array<void*, detail::kMaxSlots> slot_data = {};
    std::vector<Tensor> slots = {};
  };

  void ensure_slots(Entry& entry) const {
    while (entry.slots.size() < slot_count_) {
      entry.slots.push_back(
          Tensor::full(entry.param.shape(), updater_->slot_start(), entry.param.dtype()));
      entry.slot_data[entry.slots.size() - 1] = entry.slots.back().mutable_raw_data();
    }
  }

  double next_rate() const {
    const RoleScope role(OpRole::lr_schedule);
    double rate = 0;
    detail::watch_work("learning_rate", [&] { rate = options_.lr.at(applied_steps_); });
    return rate;
  }

  void list_updates(detail::StepPlan& plan, double lr) {
    updated_.clear();
    for (Entry& entry : entries_) {
      Variable gradient = entry.annex->stored_gradient();
      if (!gradient.defined() || !entry.annex->trainable) continue;
      const double lr_scale = entry.annex->lr_scale;
      if (!detail::is_finite_and_not_negative(lr_scale)) {
        fail("Optimizer::step: the lr_scale of {} is {}; it must be finite and not negative",
             describe(entry.param), lr_scale);
      }
      ensure_slots(entry);  // For one that was frozen at first.
      // One that `set_grad` put on a parameter's memory would change under the update.
      const Tensor& values = detail::stored_values(gradient);
      if (!values.is_exclusive() && updated_memory_.overlaps(values)) {
        gradient = detail::copy(gradient.detach(), gradient.dtype());
        entry.annex->replace_stored_gradient(gradient);
      }
      plan.add(entry.param, *entry.annex, std::move(gradient), entry.slot_data,
               {lr * lr_scale, entry.updates + 1, entry.param.dtype()});
      updated_.push_back(&entry);
    }
  }

  std::unique_ptr<detail::Updater> updater_;
  size_t slot_count_ = updater_->slot_names().size();
  Options options_;
  detail::ParameterMemory updated_memory_;
  std::vector<Entry> entries_;
  int64_t applied_steps_ = 0;

  bool is_stepping_ = false;
  std::vector<Entry*> updated_;
  detail::StepPlan::Memory memory_;
};

Optimizer::Optimizer(std::unique_ptr<detail::Updater> updater, std::vector<Variable> params,
                     Options options)
    : impl_(std::make_unique<Impl>(
          std::move(updater), detail::distinct_parameters(std::move(params)), std::move(options))) {
}

Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

Optimizer::Impl& Optimizer::impl() {
  if (!impl_) fail("Optimizer: it has been moved from");
  return *impl_;
}

StepResult Optimizer::step() { return impl().step(); }

void Optimizer::clear_grad() { impl().clear_grad(); }

Tensor Optimizer::slot(const Variable& param, const std::string& name) {
  return impl().slot(param, name);
}

StepResult Optimizer::minimize(const Variable& loss) {
  struct ClearAtExit {
    Impl& optimizer;
    ~ClearAtExit() { optimizer.clear_grad(); }
  } const clear{impl()};
  loss.backward();
  return step();
}

}  // namespace reel::optim
