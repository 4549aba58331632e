#include <reel/dist/internal/compression.h>

#include <algorithm>
#include <cmath>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/trace.h>
#include <reel/base/internal/option_checks.h>
#include <reel/base/internal/text.h>
#include <reel/dist/internal/agreement.h>
#include <reel/dist/internal/averaging.h>
#include <reel/dist/internal/largest.h>
#include <reel/dist/internal/per_rank.h>
#include <reel/dist/internal/served_table.h>
#include <reel/dist/internal/traced.h>
#include <reel/ops/elementwise.h>
#include <reel/optim/internal/norm_clips.h>
#include <reel/optim/internal/stage_ops.h>
#include <reel/optim/internal/stages.h>
#include <reel/tensor/add.h>

namespace reel::detail {
namespace {

constexpr const char* kDgc = "DGCMomentum";
constexpr int64_t kSmallestCompressed = 16384;
constexpr size_t kVelocity = 0;

enum Form : uint8_t { kAbsent, kDense, kSparse };

Form form_of(const Variable& gradient) {
  if (!gradient.defined()) return kAbsent;
  return gradient.is_dense() ? kDense : kSparse;
}

Facts checked_facts_of(const dist::DGCOptions& options) {
  require_non_negative(kDgc, "rampup_begin_step", static_cast<double>(options.rampup_begin_step));
  require_positive(kDgc, "rampup_step", options.rampup_step);
  if (options.sparsity.empty()) fail("{}: the list of sparsities is empty", kDgc);
  std::vector<std::string> sparsities;
  for (const double sparsity : options.sparsity) {
    require_decay_rate(kDgc, "a sparsity", sparsity);
    sparsities.push_back(fmt::format("{}", sparsity));
  }
  const double limit = options.local_grad_clip_norm.value_or(INFINITY);
  require_positive(kDgc, "local_grad_clip_norm", limit);
  return {fmt::format("sparsities [{}] over {} steps from step {}", joined(sparsities, ", "),
                      options.rampup_step, options.rampup_begin_step),
          fmt::format("local_grad_clip_norm {}", limit)};
}

double sparsity_at(int64_t step, const dist::DGCOptions& options) {
  const int64_t since =
      std::clamp<int64_t>(step - options.rampup_begin_step, 0, options.rampup_step);
  const int64_t turns = std::ssize(options.sparsity);
  return options.sparsity[std::min(since * turns / options.rampup_step, turns - 1)];
}

// Entries are numbered in row-major order, whatever the layout is.
void change_as_a_column(const Tensor& tensor, FunctionRef<void(const Tensor& column)> change) {
  const Tensor packed = tensor.contiguous();
  change(packed.reshape({-1, 1}));
  if (!tensor.is_contiguous()) tensor.copy_from(packed);
}

void require_no_clip(const char* op, const Variable& param, const optim::Options& options) {
  const bool has_clip =
      own_clip(param) != nullptr || !std::holds_alternative<std::monostate>(options.clip);
  if (!has_clip || !param.attributes().need_clip) return;
  fail(
      "{}: {} has a clip, which needs the mean gradient, and DGC never forms that; use "
      "local_grad_clip_norm",
      op, describe(param));
}

}  // namespace

Compression::Compression(OptimizerCore& core, std::shared_ptr<Link> link, dist::DGCOptions options)
    : Team(core), link_(std::move(link)), replicas_(kDgc, link_), options_(std::move(options)) {
  link_->guard([&] { require_same(*link_, kDgc, checked_facts_of(options_)); });
}

// A group with another rule is left to that rule.
bool Compression::is_large(const Entry& entry, const OptimizerCore::Group& group) const {
  const Variable& param = entry.state.param();
  return param.dtype() == DType::f32 && param.shape().numel() >= kSmallestCompressed &&
         group.updater == core().groups().front().updater;
}

void Compression::admit(const char* op, std::span<Entry> added, const OptimizerCore::Group& group) {
  std::vector<Variable> params;
  for (const Entry& entry : added) {
    const Variable& param = params.emplace_back(entry.state.param());
    if (needs_servers(param))
      fail("{}: {} is distributed, which needs servers; use a ShardedOptimizer", op,
           describe(param));
    if (is_large(entry, group)) require_no_clip(op, param, group.options);
  }
  const std::vector<Variable> buffers = buffers_beside(params);
  start_alike(*link_, op, facts_of(group, added), params, buffers, first_device(params));
  replicas_.add(params, buffers);
  partitions_.erase(partitions_.begin() + std::ssize(core().entries()), partitions_.end());
  std::ranges::move(balanced_partitions(params, link_->size()), std::back_inserter(partitions_));
  compressed_updates_.resize(partitions_.size());
  unsent_.resize(partitions_.size());
}

// Once a parameter has been compressed its velocities differ, so it stays so.
std::vector<size_t> Compression::to_compress(const std::string& call,
                                             std::span<const Variable> gradients) const {
  std::vector<uint8_t> own;
  own.reserve(gradients.size());
  for (const Variable& gradient : gradients) own.push_back(form_of(gradient));
  const std::vector<Parcel> all = link_->all_gather(call, {as_tensor(own)});
  std::vector<size_t> indices;
  const bool has_begun = core().applied_steps() >= options_.rampup_begin_step;
  for (size_t i = 0; i < own.size(); ++i) {
    uint8_t forms = kAbsent;
    for (const Parcel& parcel : all) forms |= parcel.front().data<uint8_t>()[i];
    const bool fits = compressed_updates_[i] > 0 ? forms != kAbsent : has_begun && forms == kDense;
    if (fits && is_large(entry(i), group_of(i))) indices.push_back(i);
  }
  return indices;
}

Variable Compression::prepared(const StepSettings& settings, const Entry& entry,
                               const Variable& gradient) {
  const Variable& param = entry.state.param();
  const optim::Options& options = core().groups()[entry.group].options;
  OptimizerCore::require_steppable(settings.op, entry);
  require_no_clip(settings.op, param, options);
  const optim::Clip none;
  const auto own = own_regularizer(param);
  Job job{.param = &param,
          .gradient = gradient.defined()
                          ? gradient.to_dense()
                          : Tensor::zeros(param.shape(), param.dtype(), param.device()),
          .clip = &none,
          .regularizer = own ? own.get() : &options.regularizer};
  Stages stages;
  fill_in(stages, none, *job.regularizer);

  const bool skips = settings.skips_non_finite || core().skips_non_finite();
  const bool clips = options_.local_grad_clip_norm && entry.annex->need_clip;
  const Squares squares = squares_of(job.gradient);
  if (!squares.is_finite()) {
    is_finite_ = false;
    if (skips) return {};
    fail_non_finite_step(settings.op, gradient_is_not_finite(param, squares.is_nan()));
  }
  if (clips)
    stages.scales =
        scales_within(options_.local_grad_clip_norm.value() / std::sqrt(link_->size()), squares);
  Variable result = run_stages_as_ops(settings.op, job, stages);
  if (job.has_users_function() && !squares_of(result).is_finite()) {
    is_finite_ = false;
    if (skips) return {};
    fail_non_finite_step(
        settings.op, fmt::format("the regularizer of {} made NaN or an infinity", describe(param)));
  }
  return result;
}

bool Compression::agree(bool can_go_on) { return all_can_go_on(*link_, can_go_on && is_finite_); }

optim::StepResult Compression::step(const StepSettings& settings, GradientOf gradient_of) {
  const NoGrad no_grad;
  const RoleScope role(OpRole::optimize);
  optim::StepResult result{};
  link_->guard([&] {
    std::vector<Variable> gradients;
    for (size_t i = 0; i < partitions_.size(); ++i) {
      gradients.push_back(gradient_to_send(i, gradient_of));
      partitions_[i].device = param(i).device();
      if (compressed_updates_[i] > 0 && param(i).dtype() != DType::f32) {
        fail(
            "{}: {} has been converted to {}, but DGC holds f32 entries of it that it has yet to "
            "send; "
            "call the model's to() before the first step",
            settings.op, describe(param(i)), param(i).dtype());
      }
    }
    is_finite_ = true;
    std::vector<Compressed> compressed;
    for (const size_t i : to_compress(step_call(core(), settings), gradients))
      compressed.push_back({i, prepared(settings, entry(i), std::exchange(gradients[i], {}))});
    const auto average = [&] {
      gradients = average_on_all(*link_, "DGC's means", partitions_, gradients);
    };
    traced(OpRole::dist, "all_reduce", [&] { replicas_.compare_during(*link_, average); });

    const double sparsity = sparsity_at(core().applied_steps(), options_);
    StepSettings with_peers = settings;
    with_peers.peers = this;
    result = core().step_here(with_peers, core().entries(),
                              [&](Entry& each) { return gradients[index_of(each)]; });
    if (!compressed.empty()) result.grad_norm = {};  // It would leave those out.
    if (!compressed.empty() && result.applied) update(compressed, sparsity);
    std::vector<Tensor> rows;
    rows.reserve(gradients.size());
    for (const Variable& mean : gradients) rows.push_back(rows_of_gradient(mean));
    replicas_.note_step(core(), rows);
  });
  return result;
}

const Tensor& Compression::unsent_of(size_t index) {
  const Device device = param(index).device();
  Tensor& unsent = unsent_[index];
  return unsent = unsent.defined() ? unsent.to(device)
                                   : Tensor::zeros(param(index).shape(), DType::f32, device);
}

Parcel Compression::take_largest(const Compressed& each, double sparsity) {
  const Variable& h = each.gradient;
  const Variable u = entry(each.index).state.slot_memory(kVelocity);
  const Variable v = unsent_of(each.index);
  if (options_.nesterov) {
    u += h;
    u *= options_.momentum;
    v += u + h;
  } else {
    u *= options_.momentum;
    u += h;
    v += u;
  }
  const int64_t size = v.shape().numel();
  const int64_t count =
      std::max<int64_t>(1, std::llround(static_cast<double>(size) * (1 - sparsity)));
  const Tensor column = v.value().reshape({size, 1}).to(Device::cpu());
  const Tensor indices =
      as_tensor(indices_of_largest({column.data<float>(), static_cast<size_t>(size)}, count));
  const Tensor values = take_rows(column, indices);
  const Tensor zeros = Tensor::zeros({count, 1}, DType::f32, Device::cpu());
  for (const Variable& sum : {u, v})
    change_as_a_column(sum.value(),
                       [&](const Tensor& all) { overwrite_rows(all, indices, zeros); });
  return {size <= INT32_MAX ? indices.to(DType::i32) : indices, values};
}

void Compression::update(std::span<const Compressed> compressed, double sparsity) {
  const TagScope tag("update");
  Parcel own;
  std::vector<Variable> params;
  for (const Compressed& each : compressed) params.push_back(param(each.index));
  const auto compress = [&] {
    for (const Compressed& each : compressed)
      std::ranges::move(take_largest(each, sparsity), std::back_inserter(own));
  };
  traced(OpRole::optimize, "dgc_compress", compress, params);
  std::vector<Parcel> all;
  traced(
      OpRole::dist, "all_gather", [&] { all = link_->all_gather("DGC's entries", own); }, params);
  const auto apply = [&] {
    for (size_t i = 0; i < compressed.size(); ++i) {
      Entry& each = entry(compressed[i].index);
      std::vector<Variable> terms;
      terms.reserve(all.size());
      for (const Parcel& parcel : all)
        terms.emplace_back(SelectedRows(params[i].numel(), parcel[2 * i],
                                        parcel[2 * i + 1].to(params[i].device())));
      const double rate = group_of(compressed[i].index).rate * each.annex->lr_scale;
      const Variable change = sum_over(terms, link_->size()) * -rate;
      change_as_a_column(params[i].value(), [&](const Tensor& column) {
        add_rows_into(column, change.selected_rows());
      });
      each.state.count_update();
      ++compressed_updates_[compressed[i].index];
    }
  };
  traced(OpRole::optimize, kDgc, apply, params);
}

void Compression::list_state(State& state, const std::vector<std::string>& names) {
  state.share_among(link_);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!is_large(entry(i), group_of(i))) continue;
    const Shape& shape = param(i).shape();
    state.add_whole("DGC." + names[i], [&] {
      const bool has_begun = state.add_count("updates", compressed_updates_[i]) > 0;
      if (!has_begun) state.on_load([this, i] { unsent_[i] = {}; });
      const auto velocity = [this, i] { return entry(i).state.slot_memory(kVelocity); };
      state.add_spread("u", per_rank(link_, shape, DType::f32, velocity), has_begun);
      state.add_spread("v", per_rank(link_, shape, DType::f32, [this, i] { return unsent_of(i); }),
                       has_begun);
    });
  }
}

}  // namespace reel::detail
