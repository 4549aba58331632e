#include <reel/dist/internal/replicas.h>

#include <algorithm>
#include <bit>

#include <reel/autograd/internal/primitives.h>
#include <reel/backend/instruction_set.h>
#include <reel/base/internal/fail.h>
#include <reel/dist/internal/agreement.h>
#include <reel/dist/internal/averaging.h>
#include <reel/optim/internal/stages.h>
#include <reel/tensor/internal/digest.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

// For each digest, the first rank that has another one than rank 0, or 0.
std::vector<int> ranks_that_differ(Link& link, const std::string& call,
                                   const std::vector<uint32_t>& digests) {
  const std::vector<Parcel> all =
      link.all_gather(call, {as_tensor(std::vector<int64_t>(digests.begin(), digests.end()))});
  std::vector<int> ranks(digests.size());
  for (int rank = link.size() - 1; rank > 0; --rank) {
    for (size_t i = 0; i < ranks.size(); ++i) {
      if (all[rank].front().data<int64_t>()[i] != all[0].front().data<int64_t>()[i])
        ranks[i] = rank;
    }
  }
  return ranks;
}

// A rider is the digest, the indices of the buffers that have changed, and on rank 0 their values.
int64_t digest_in(const Parcel& rider) { return *rider.front().data<int64_t>(); }

std::span<const int64_t> changed_buffers_in(const Parcel& rider) {
  return {rider.front().data<int64_t>() + 1, static_cast<size_t>(rider.front().numel() - 1)};
}

bool has_own_function(const optim::Clip& clip, const optim::Regularizer& regularizer) {
  return std::holds_alternative<optim::CustomClip>(clip) ||
         std::holds_alternative<optim::CustomRegularizer>(regularizer);
}

}  // namespace

Replicas::Replicas(const char* op, std::shared_ptr<Link> link)
    : op_(op),
      link_(std::move(link)),
      reconciler_(link_->reconcilers.insert(link_->reconcilers.end(), [this] { reconcile(); })) {}

Replicas::~Replicas() { link_->reconcilers.erase(reconciler_); }

Replicas::Stamp Replicas::stamp_of(const Variable& variable) {
  if (is_remote(variable)) return {};  // It has no copies.
  const Tensor& memory = held_memory(variable);
  return {memory.raw_data(), memory.version()};
}

void Replicas::add(std::span<const Variable> params, std::span<const Variable> buffers) {
  for (const Variable& param : params) {
    if (index_.emplace(&annex_of(Access::vertex(param)), params_.size()).second)
      params_.push_back({param, stamp_of(param)});
  }
  for (const Variable& buffer : buffers) {
    const auto is_it = [&](const Buffer& known) {
      return &Access::impl(known.variable) == &Access::impl(buffer);
    };
    if (std::ranges::none_of(buffers_, is_it)) buffers_.push_back({buffer, stamp_of(buffer)});
  }
}

void Replicas::note_writes() {
  for (auto& [variable, stamp, history] : params_) {
    if (std::exchange(stamp, stamp_of(variable)) != stamp_of(variable))
      history.was_written = history.may_differ_anywhere = true;
  }
}

void Replicas::note_step(OptimizerCore& core, std::span<const Tensor> rows) {
  std::vector<std::shared_ptr<const OptimizerCore::Group>> groups;
  for (const OptimizerCore::Group& group : core.groups())
    groups.push_back(std::make_shared<const OptimizerCore::Group>(group));
  for (size_t i = 0; i < core.entries().size(); ++i) {
    const OptimizerCore::Entry& entry = core.entries()[i];
    const auto found = index_.find(entry.annex);
    if (found == index_.end()) continue;
    auto& [variable, stamp, history] = params_[found->second];
    if (std::exchange(stamp, stamp_of(variable)) == stamp_of(variable)) continue;
    history.may_differ_anywhere |= ++history.steps > 1 || !rows[i].defined();
    history.rows = rows[i];
    history.updates = entry.state.progress().updates;
    history.group = groups[entry.group];
  }
}

void Replicas::note_shared_step() {
  for (Parameter& param : params_) param.stamp = stamp_of(param.variable);
}

uint32_t Replicas::digest_of_changes() {
  note_writes();
  std::vector<Tensor> changed;
  std::vector<size_t> places;
  for (size_t i = 0; i < params_.size(); ++i) {
    const auto& [variable, stamp, history] = params_[i];
    if (!history.may_differ_anywhere && !history.rows.defined()) continue;
    changed.push_back(history.may_differ_anywhere ? variable.value()
                                                  : take_rows(held_memory(variable), history.rows));
    places.push_back(i);
  }
  uint32_t total = 0;
  const std::vector<uint32_t> digests = digests_of(changed);
  for (size_t i = 0; i < digests.size(); ++i) total += digest_term(digests[i], places[i]);
  return total;
}

void Replicas::compare_during(Link& carrier, FunctionRef<void()> rounds) {
  if (link_->size() == 1) return rounds();
  std::vector<int64_t> numbers{digest_of_changes()};
  Parcel own(1);
  for (int64_t i = 0; i < std::ssize(buffers_); ++i) {
    if (stamp_of(buffers_[i].variable) == buffers_[i].stamp) continue;
    numbers.push_back(i);
    if (link_->rank() == 0) own.push_back(buffers_[i].variable.value());
  }
  own.front() = as_tensor(numbers);
  std::vector<Parcel> riders = carrier.carry(own, rounds);
  riders.resize(link_->size());
  // The digests also differ if one rank alone has written what was there already.
  if (std::ranges::count(riders, numbers.front(), digest_in) < link_->size()) require_same_values();
  for (Parameter& param : params_) param.history = {};
  take_buffers(riders);
}

// Whether it is still the same on all ranks if they took as many steps of it with the same
// settings. An optimizer's first update shows whether its options differ, and those cannot change
// later.
bool Replicas::is_plain(const Parameter& param) {
  const History& history = param.history;
  if (history.was_written || history.is_in_doubt) return false;
  if (!history.group) return true;
  const optim::Options& options = history.group->options;
  return history.steps == 1 && history.updates > 1 && !history.rows.defined() &&
         !has_own_function(options.clip, options.regularizer) &&
         !has_own_function(optim::clip_of(param.variable), optim::regularizer_of(param.variable));
}

// Of those settings, and of which buffers have changed. There is none if anything else happened.
std::optional<uint32_t> Replicas::digest_of_plain_steps(std::vector<Tensor>& changed_buffers) {
  const Device device = link_->lanes()->device();
  uint32_t total = 0;
  uint32_t place = 0;
  const auto add = [&](uint64_t number) {
    total += digest_term(static_cast<uint32_t>(number), ++place);
    total += digest_term(static_cast<uint32_t>(number >> 32), ++place);
  };
  note_writes();
  for (const Parameter& param : params_) {
    const Variable& variable = param.variable;
    if (!is_plain(param) || variable.device() != device) return std::nullopt;
    add(param.history.updates);
    if (!param.history.group) continue;
    add(std::bit_cast<uint64_t>(param.history.group->rate * variable.attributes().lr_scale));
    add(variable.attributes().need_clip ? 1 : 0);
    if (const auto clip = own_clip(variable)) std::ranges::for_each(text_of(*clip), add);
    if (const auto own = own_regularizer(variable)) std::ranges::for_each(text_of(*own), add);
  }
  for (const auto& [variable, stamp] : buffers_) {
    const Tensor& value = variable.value();
    const size_t changed_bytes = stamp_of(variable) == stamp ? 0 : bytes_of(value);
    add(changed_bytes);
    if (changed_bytes == 0) continue;
    if (value.device() != device || !value.is_contiguous() || value.is_read_only())
      return std::nullopt;
    changed_buffers.push_back(value);
  }
  return total;
}

void Replicas::compare_without_waiting(FunctionRef<void()> rounds) {
  if (link_->lanes() == nullptr) return rounds();  // They say why the link has closed.
  constexpr int64_t kUnknown = -1;
  const auto number_for = [](std::optional<uint32_t> digest) {
    return digest ? int64_t{*digest} : kUnknown;
  };
  std::vector<Tensor> changed_buffers;
  const int64_t of_steps = number_for(digest_of_plain_steps(changed_buffers));
  const int64_t of_weights = late_digest_ ? number_for(late_digest_()) : 0;
  const std::vector<Parcel> riders =
      link_->carry({as_tensor(std::vector{of_steps, of_weights})}, rounds);

  const std::string call = fmt::format("{}'s comparison of the weights", op_);
  if (of_steps == kUnknown || std::ranges::count(riders, of_steps, digest_in) < link_->size())
    return compare_during(*link_, [&] { link_->all_gather(call, {}); });
  link_->with_lanes(call, [&](GpuLanes& lanes) { lanes.broadcast(changed_buffers); });
  for (Buffer& buffer : buffers_) buffer.stamp = stamp_of(buffer.variable);

  const auto late_in = [](const Parcel& rider) { return rider.front().data<int64_t>()[1]; };
  const bool has_arrived = std::ranges::count(riders, kUnknown, late_in) == 0;
  if (has_arrived) {
    late_digest_ = nullptr;
    if (std::ranges::count(riders, of_weights, late_in) < link_->size()) require_same_values();
  }
  awaits_digest_.resize(params_.size());
  for (size_t i = 0; i < params_.size(); ++i) {
    if (std::exchange(params_[i].history, {}).steps > 0) awaits_digest_[i] = true;
  }
  if (has_arrived) start_late_digest();
}

void Replicas::start_late_digest() {
  std::vector<Tensor> values;
  for (size_t i = 0; i < params_.size(); ++i) {
    if (awaits_digest_[i]) values.push_back(params_[i].variable.value());
  }
  awaits_digest_.clear();
  if (!values.empty()) late_digest_ = link_->lanes()->start_digest(values);
}

void Replicas::take_buffers(std::span<const Parcel> riders) {
  const std::span<const int64_t> sent = changed_buffers_in(riders.front());
  for (size_t i = 0; i < sent.size() && link_->rank() > 0; ++i)
    overwrite(buffers_[sent[i]].variable.value(), riders.front()[1 + i]);
  const auto has_no_others = [&](const Parcel& rider) {
    return std::ranges::includes(sent, changed_buffers_in(rider));
  };
  if (!std::ranges::all_of(riders, has_no_others)) return copy_all_buffers();
  for (Buffer& buffer : buffers_) buffer.stamp = stamp_of(buffer.variable);
}

void Replicas::copy_all_buffers() {
  std::vector<Variable> variables;
  variables.reserve(buffers_.size());
  for (const Buffer& buffer : buffers_) variables.push_back(buffer.variable);
  copy_from_first(*link_, "the broadcast of buffers", variables);
  for (Buffer& buffer : buffers_) buffer.stamp = stamp_of(buffer.variable);
}

void Replicas::require_same_values() {
  note_writes();
  std::vector<Tensor> values;
  values.reserve(params_.size());
  for (const Parameter& param : params_) {
    values.push_back(is_remote(param.variable) ? as_bytes("") : param.variable.value());
  }
  const std::vector<int> ranks = ranks_that_differ(
      *link_, fmt::format("{}'s comparison of {} parameters", op_, params_.size()),
      digests_of(values));
  // So that every later step finds them too, until they are mended.
  for (size_t i = 0; i < ranks.size(); ++i) {
    History& history = params_[i].history;
    if (ranks[i] > 0) history.may_differ_anywhere = history.is_in_doubt = true;
  }
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] > 0) fail_with_cause(params_[i], ranks[i]);
  }
}

void Replicas::fail_with_cause(const Parameter& param, int rank) {
  struct Clue {
    std::string fact;
    const char* advice;
  };
  constexpr const char* kSameOptions = "give all ranks the same options";
  const auto& [variable, stamp, history] = param;
  std::vector<Clue> clues{
      {history.was_written ? "wrote to it outside a step" : "did not write to it outside a step",
       "all ranks must make the same writes and loads"},
      {fmt::format("took {} steps of it since they last agreed", history.steps),
       "all ranks must take the same steps, so skip a batch or a step on all or on none"}};
  if (history.group) {
    const optim::Options& options = history.group->options;
    const Attributes& attributes = variable.attributes();
    clues.insert(
        clues.end(),
        {{fmt::format("stepped at the rate {}", history.group->rate * attributes.lr_scale),
          "give all ranks the same rate, and feed a ReduceOnPlateau the all_reduce of their "
          "losses"},
         {fmt::format("has an optimizer that has updated it {} times", history.updates),
          "all ranks must make and load their optimizers together"},
         {"used " + text_of(*history.group->updater), kSameOptions},
         {fmt::format("used {}, and {} of its own{}", text_of(options.clip),
                      text_of(optim::clip_of(variable)),
                      attributes.need_clip ? "" : " without need_clip"),
          kSameOptions},
         {fmt::format("used {}, and {} of its own", text_of(options.regularizer),
                      text_of(optim::regularizer_of(variable))),
          kSameOptions},
         {"used " + text_of(options.sparse), kSameOptions},
         {fmt::format("computes with {}", instruction_set()),
          "they round differently, so call set_instruction_set with one that all ranks have"}});
  }
  Parcel own;
  for (const Clue& clue : clues) own.push_back(as_bytes(clue.fact));
  const std::vector<Parcel> all = link_->all_gather("the search for a difference's cause", own);
  const Parcel& first = all.front();
  const Parcel& other = all[rank];
  const auto cause = [&]() -> std::string {
    for (size_t i = 0; i < std::min(first.size(), other.size()); ++i) {
      if (as_text(first[i]) == as_text(other[i])) continue;
      return fmt::format("rank 0 {}, and rank {} {}; {}", as_text(first[i]), rank,
                         as_text(other[i]), i < clues.size() ? clues[i].advice : kSameOptions);
    }
    if (history.was_written)
      return "each wrote other values to it outside a step; broadcast what you write";
    if (!history.group) return "one wrote to it through a pointer; all must make the same writes";
    return "their steps had the same options, so either each changed the gradient in its own way "
           "after the mean, or their optimizers' slots or own functions differ; change gradients "
           "in a hook, which comes before the mean, or alike on all ranks";
  };
  link_->fail_together(
      fmt::format("{}: the ranks have drifted apart, and {} differs between ranks 0 and {}: {}",
                  op_, describe(variable), rank, cause()));
}

// The mean of these means and of later gradients is what the next step would have got anyway.
void Replicas::average_differing_gradients() {
  std::vector<Variable> gradients;
  std::vector<Tensor> parts;  // The ids and the values of each.
  for (const Parameter& param : params_) {
    const Variable& gradient = gradients.emplace_back(stored_gradient_of(param.variable));
    if (gradient.is_sparse()) {
      parts.insert(parts.end(),
                   {gradient.selected_rows().rows(), gradient.selected_rows().values()});
    } else {
      parts.insert(parts.end(),
                   {as_bytes(""), gradient.defined() ? gradient.value() : as_bytes("")});
    }
  }
  const std::string call = fmt::format("{}'s mean of the gradients that a save keeps", op_);
  const std::vector<int> ranks = ranks_that_differ(*link_, call, digests_of(parts));
  std::vector<Variable> params;
  std::vector<Variable> terms;
  for (size_t i = 0; i < params_.size(); ++i) {
    if (ranks[2 * i] == 0 && ranks[2 * i + 1] == 0) continue;
    params.push_back(params_[i].variable);
    terms.push_back(gradients[i]);
  }
  if (params.empty()) return;
  std::vector<Variable> means =
      average_on_all(*link_, call, balanced_partitions(params, link_->size()), terms);
  // Each counts as newly stored, so that all ranks agree on whether the save keeps it.
  for (size_t i = 0; i < params.size(); ++i) {
    annex_of(Access::vertex(params[i]))
        .gradient.rewrite(std::move(means[i]), params[i].dtype(), {});
  }
}

void Replicas::reconcile() {
  if (link_->size() == 1) return;
  const NoGrad no_grad;
  require_same_values();
  copy_all_buffers();
  average_differing_gradients();
}

}  // namespace reel::detail
