#include <reel/optim/optimizer.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/repeats.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/option_checks.h>
#include <reel/optim/internal/span_driver.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/norm.h>

namespace reel::optim {

using detail::describe;
using detail::fail;

namespace {

void require_updatable(const Variable& param, size_t position) {
  if (!param.defined()) fail("Optimizer: parameter {} is an undefined Variable", position);
  if (!param.is_leaf() || !detail::is_real(param.dtype()) || !param.value().is_contiguous()) {
    fail(
        "Optimizer: parameter {} is {}, in {}{}; it must be a contiguous f32 or f64 leaf, as "
        "parameter() makes",
        position, describe(param), param.dtype(),
        param.value().is_contiguous() ? "" : " and not contiguous");
  }
  detail::require_writable(param.value(), "Optimizer");
}

// Two variables on the same memory would be updated twice, by threads that race.
void require_separate_memory(std::vector<Variable> params) {
  std::erase_if(params, [](const Variable& param) { return param.value().numel() == 0; });
  std::sort(params.begin(), params.end(), [](const Variable& a, const Variable& b) {
    return std::less<>()(a.value().raw_data(), b.value().raw_data());
  });
  for (size_t i = 1; i < params.size(); ++i) {
    if (detail::may_overlap(params[i - 1].value(), params[i].value())) {
      fail("Optimizer: {} and {} share memory; to tie weights, use one Variable in both places",
           describe(params[i - 1]), describe(params[i]));
    }
  }
}

std::vector<Variable> distinct_parameters(std::vector<Variable> params) {
  if (params.empty()) fail("Optimizer: the list of parameters is empty");
  for (size_t i = 0; i < params.size(); ++i) require_updatable(params[i], i);
  detail::remove_repeats(params, std::identity());
  require_separate_memory(params);
  return params;
}

// Two factors whose product is `scale`, and that are not denormal where it would be.
std::array<double, 2> split(long double scale) {
  if (scale >= std::numeric_limits<float>::min()) return {static_cast<double>(scale), 1};
  const auto root = static_cast<double>(std::sqrt(scale));
  return {root, root};
}

}  // namespace

class Optimizer::Impl {
 public:
  Impl(std::unique_ptr<detail::Updater> updater, std::vector<Variable> params, Options options)
      : updater_(std::move(updater)),
        lr_(std::move(options.lr)),
        on_non_finite_(options.on_non_finite) {
    if (const auto* clip = std::get_if<ClipByGlobalNorm>(&options.clip)) {
      detail::require_positive("ClipByGlobalNorm", "max_norm", clip->max_norm);
      max_norm_ = clip->max_norm;
    }
    if (const auto* decay = std::get_if<L2Decay>(&options.regularizer)) {
      detail::require_non_negative("L2Decay", "coeff", decay->coeff);
      l2_decay_ = decay->coeff;
    }
    for (Variable& param : distinct_parameters(std::move(params))) {
      detail::Annex& annex = annex_of(detail::Access::vertex(param));
      Entry& entry = entries_.emplace_back(Entry{std::move(param), &annex});
      if (annex.trainable) ensure_slots(entry);
    }
  }

  StepResult step() {
    StepResult result{.applied = false, .lr = lr_.at(applied_steps_), .grad_norm = {}};
    list_spans(result.lr);
    if ((max_norm_ || on_non_finite_ == OnNonFinite::skip) && !measure_and_clip(result))
      return result;
    // Nothing below can fail.
    driver_.update(*updater_);
    for (const size_t index : stepping_) {
      ++entries_[index].updates;
      entries_[index].param.value().mutable_raw_data();  // Raises the version.
    }
    ++applied_steps_;
    result.applied = true;
    return result;
  }

  void clear_grad() {
    for (const Entry& entry : entries_) entry.annex->replace_stored_gradient({});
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
      entry.slots.push_back(Tensor::zeros(entry.param.shape(), entry.param.dtype()));
      entry.slot_data[entry.slots.size() - 1] = entry.slots.back().mutable_raw_data();
    }
  }

  void list_spans(double lr) {
    driver_.clear();
    stepping_.clear();
    for (size_t index = 0; index < entries_.size(); ++index) {
      Entry& entry = entries_[index];
      const Variable gradient = entry.annex->stored_gradient();
      if (!gradient.defined() || !entry.annex->trainable) continue;
      const double lr_scale = entry.annex->lr_scale;
      if (!(lr_scale >= 0) || std::isinf(lr_scale)) {
        fail("Optimizer::step: the lr_scale of {} is {}; it must be finite and not negative",
             describe(entry.param), lr_scale);
      }
      ensure_slots(entry);  // For one that was frozen at first.
      const Tensor& value = entry.param.value();
      driver_.add({.size = value.numel(),
                   .parameter = const_cast<void*>(value.raw_data()),
                   .gradient = gradient.value().raw_data(),
                   .slots = entry.slot_data,
                   .step = {lr * lr_scale, entry.updates + 1, value.dtype()},
                   .gradient_scales = {1, 1},
                   .l2_decay = l2_decay_},
                  index);
      stepping_.push_back(index);
    }
  }

  // False if the step is to be skipped.
  bool measure_and_clip(StepResult& result) {
    const std::span<long double> squares = driver_.measure_gradients();
    for (size_t i = 0; i < squares.size(); ++i) {
      const Entry& entry = entries_[driver_.owner_of(i)];
      if (!std::isfinite(squares[i])) {
        result.grad_norm = static_cast<double>(squares[i]);
        if (on_non_finite_ == OnNonFinite::skip) return false;
        fail(
            "Optimizer::step: the gradient of {} holds {}, so nothing was changed; to go on past "
            "such steps, use OnNonFinite::skip",
            describe(entry.param), std::isnan(squares[i]) ? "NaN" : "an infinity");
      }
      if (!entry.annex->need_clip) squares[i] = 0;
    }
    const long double norm = std::sqrt(detail::sum_in_any_order(squares));
    result.grad_norm = static_cast<double>(norm);
    if (!max_norm_ || norm <= *max_norm_) return true;
    const std::array<double, 2> scales = split(*max_norm_ / norm);
    for (size_t i = 0; i < squares.size(); ++i) {
      if (entries_[driver_.owner_of(i)].annex->need_clip)
        driver_.spans()[i].gradient_scales = scales;
    }
    return true;
  }

  std::unique_ptr<detail::Updater> updater_;
  size_t slot_count_ = updater_->slot_names().size();
  LearningRate lr_;
  OnNonFinite on_non_finite_;
  std::optional<double> max_norm_;
  double l2_decay_ = 0;
  std::vector<Entry> entries_;
  int64_t applied_steps_ = 0;

  detail::SpanDriver driver_;
  std::vector<size_t> stepping_;  // The entries that have a gradient in this step.
};

Optimizer::Optimizer(std::unique_ptr<detail::Updater> updater, std::vector<Variable> params,
                     Options options)
    : impl_(std::make_unique<Impl>(std::move(updater), std::move(params), std::move(options))) {}

Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

Optimizer::Impl& Optimizer::impl() {
  if (!impl_) fail("Optimizer: it has been moved from");
  return *impl_;
}

StepResult Optimizer::step() { return impl().step(); }

void Optimizer::clear_grad() { impl().clear_grad(); }

StepResult Optimizer::minimize(const Variable& loss) {
  struct ClearAtExit {
    Impl& optimizer;
    ~ClearAtExit() { optimizer.clear_grad(); }
  } const clear{impl()};
  loss.backward();
  return step();
}

}  // namespace reel::optim
