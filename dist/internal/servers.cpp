#include <reel/dist/internal/servers.h>

#include <algorithm>
#include <cstring>

#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/dist/internal/agreement.h>
#include <reel/dist/internal/averaging.h>
#include <reel/dist/internal/served_table.h>
#include <reel/dist/internal/settings.h>
#include <reel/dist/internal/traced.h>
#include <reel/optim/internal/stages.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/indexing.h>

namespace reel::detail {
namespace {

constexpr const char* kOp = "ShardedOptimizer";

template <class Custom, class Setting>
bool is_elementwise(const std::shared_ptr<const Setting>& own, const Setting& of_group) {
  const auto* custom = std::get_if<Custom>(own ? own.get() : &of_group);
  return custom == nullptr || custom->elementwise;
}

bool can_be_split(const Variable& param, const optim::Options& options) {
  return (!param.attributes().need_clip ||
          is_elementwise<optim::CustomClip>(own_clip(param), options.clip)) &&
         is_elementwise<optim::CustomRegularizer>(own_regularizer(param), options.regularizer);
}

[[noreturn]] void fail_split(const char* op, const Variable& param) {
  fail(
      "{}: {} lies on several servers, but its clip or regularizer may need all of it; give it "
      "that function before the optimizer is made, unless it is a distributed table, or set "
      "elementwise if each row of the result depends on that row alone",
      op, describe(param));
}

}  // namespace

Servers::Servers(OptimizerCore& core, const std::shared_ptr<Link>& link,
                 const dist::ServerOptions& options)
    : Team(core), plan_(1) {
  link->guard([&] {
    const auto& [dedicated, slicing] = options;
    if (dedicated < 0 || dedicated >= link->size()) {
      fail("{}: dedicated_servers is {}; of {} ranks it must be from 0 to {}, since one must train",
           kOp, dedicated, link->size(), link->size() - 1);
    }
    plan_ = dist::Plan(dedicated > 0 ? dedicated : link->size(), slicing);
    require_same(*link, kOp,
                 {fmt::format("{} dedicated servers", dedicated),
                  fmt::format("min_block_size {}", slicing.min_block_size),
                  slicing.placement == dist::Placement::balanced ? "balanced placement"
                                                                 : "round-robin placement"});
    cluster_ = std::make_shared<Cluster>(link, dedicated);
    if (!cluster_->is_trainer()) return core.set_serving();
    replicas_.emplace(kOp, cluster_->crew(kOp));
  });
}

// If the optimizer could not be made, nobody is serving.
Servers::~Servers() {
  if (!versions_on_servers_.empty())
    cluster_->dismiss_servers(std::uncaught_exceptions() > exceptions_at_start_);
}

void Servers::admit(const char* op, std::span<Entry> added, const OptimizerCore::Group& group) {
  Link& link = cluster_->link();
  std::vector<Variable> params;
  std::vector<Variable> in_blocks;
  std::vector<Variable> kept_whole;
  for (const Entry& entry : added) {
    const Variable& param = params.emplace_back(entry.state.param());
    const bool splits = can_be_split(param, group.options);
    const Updater::Facts& rule = entry.state.updater().facts();
    const bool is_whole = rule.reach == Updater::Reach::tensor;
    if (needs_servers(param)) {
      ServedTable::require_placeable(op, param, *cluster_);
      if (is_whole || entry.state.is_schedule_free()) {
        fail(
            "{}: {} is a distributed table, but {} needs all of it in one place; give it a group "
            "with another rule",
            op, describe(param), rule.name);
      }
      if (!splits) fail_split(op, param);
      continue;
    }
    in_blocks.push_back(param);
    if (is_whole || !splits || !has_whole_rows(param.value())) kept_whole.push_back(param);
  }
  const std::vector<Variable> buffers = buffers_beside(params);
  start_alike(link, op, facts_of(group, added), in_blocks, buffers, first_device(params));

  size_t planned = plan_.size();
  plan_.add(in_blocks, kept_whole);
  size_t index = core().entries().size();
  partitions_.erase(partitions_.begin() + static_cast<int64_t>(index), partitions_.end());
  versions_on_servers_.resize(index);
  for (Entry& entry : added) {
    const Variable& param = entry.state.param();
    Tensor part;
    if (needs_servers(param)) {
      partitions_.push_back(
          Partition::interleaved(param, cluster_->servers(), cluster_->first_server()));
      part = ServedTable::place(op, param, cluster_, index);
    } else {
      partitions_.push_back(
          Partition::of_blocks(param, plan_.blocks_of(planned++), cluster_->first_server()));
      const Share* share = partitions_.back().share_of(link.rank());
      part = (share == nullptr ? Share() : *share).in(param.value());
    }
    const Share* own = partitions_.back().share_of(link.rank());
    entry.state.confine_to(part, own != nullptr ? own->begin : 0, own != nullptr ? own->step : 1,
                           [this, index](size_t slot) { return spread_of(index, slot); });
    versions_on_servers_.push_back(param.value().version());
    ++index;
  }
  if (replicas_) replicas_->add(params, buffers);
}

Spread Servers::spread_of(size_t index, size_t slot) {
  const ParameterState& state = entry(index).state;
  const Partition partition = partitions_[index].for_slot(state.shape_of(slot));
  const auto ask = [=, this] {
    return Request{.entry = static_cast<int64_t>(index),
                   .slot = static_cast<int64_t>(slot),
                   .extras = {counts_of(core())}};
  };
  return cluster_->spread(stand_in(partition.shape, state.dtype_of(slot)), partition, ask,
                          [=, this] { return entry(index).state.slot_memory(slot); });
}

void Servers::list_state(State& state, const std::vector<std::string>& /*names*/) {
  state.share_among(cluster_->crew("Checkpoint"));
}

void Servers::serve() {
  if (cluster_->is_trainer()) {
    fail("ShardedOptimizer::serve: rank {} trains; call it only where is_server() is true",
         cluster_->link().rank());
  }
  Link& link = cluster_->link();
  while (const std::optional<Request> request = cluster_->next_request()) {
    try {
      link.guard([&] { answer(*request); });
    } catch (const std::exception&) {
      // The trainers have this error too, and it is for them to go on or not.
      if (!link.is_open()) throw;
    }
  }
}

void Servers::answer(const Request& request) {
  if (!request.extras.empty()) adopt_counts(core(), request.extras.front());
  ParameterState& state = entry(request.entry).state;
  const Partition& of_value = partitions_[request.entry];
  const Partition partition =
      request.slot == Request::kValue ? of_value : of_value.for_slot(state.shape_of(request.slot));
  const Tensor own =
      request.slot == Request::kValue ? state.part().value() : state.slot_memory(request.slot);
  switch (request.kind) {
    case Request::Kind::fetch_rows: cluster_->fetch("", partition, own, {}); break;
    case Request::Kind::read: cluster_->read("", partition, own, request.piece); break;
    case Request::Kind::write: cluster_->write("", partition, own, request.piece, {}); break;
    case Request::Kind::step:
      const StepSettings settings = adopt_step(request);
      run_step(step_call(core(), settings), settings, {});
  }
}

// It also brings the servers what the trainers wrote to parameters, as by loading a checkpoint.
void Servers::request_step(const std::string& call, const StepSettings& settings) {
  if (!cluster_->has_dedicated_servers()) return;
  const Request request{.extras = {counts_of(core()), settings_of(core(), settings)}};
  cluster_->request(call, request, [&](int server, Parcel& extras) {
    for (size_t i = 0; i < partitions_.size(); ++i) {
      const Share* share = partitions_[i].share_of(server);
      const Tensor& value = param(i).value();
      const bool is_behind =
          share != nullptr && !is_remote(param(i)) &&
          (value.version() != versions_on_servers_[i] || TensorAccess::may_change_unseen(value));
      extras.push_back(is_behind ? share->in(value) : Tensor());
    }
  });
  for (size_t i = 0; i < partitions_.size(); ++i)
    versions_on_servers_[i] = param(i).value().version();
}

StepSettings Servers::adopt_step(const Request& request) {
  for (size_t i = 0; i < partitions_.size(); ++i) {
    if (const Tensor& value = request.extras[2 + i]; value.defined())
      entry(i).state.part().value().copy_from(value);
  }
  return adopt_settings(core(), "Optimizer::step", request.extras[1]);
}

Variable Servers::checked_gradient(const char* op, size_t index, GradientOf gradient_of) const {
  const Variable& whole = param(index);
  if (!is_remote(whole) && !entry(index).state.part().value().shares_storage_with(whole.value()))
    fail(
        "{}: {} has been moved or converted, and is {} on {}; call the model's to() before a "
        "ShardedOptimizer is made",
        op, describe(whole), whole.dtype(), whole.device());
  if (partitions_[index].shares().size() > 1 && !can_be_split(whole, group_of(index).options))
    fail_split(op, whole);
  Variable gradient = gradient_to_send(index, gradient_of);
  if (is_remote(whole) && gradient.is_dense())
    fail("{}: the table {} has a dense gradient; only embedding and embedding_bag can read it", op,
         describe(whole));
  return gradient;
}

optim::StepResult Servers::step(const StepSettings& settings, GradientOf gradient_of) {
  cluster_->require_servers(settings.op);
  optim::StepResult result{};
  cluster_->link().guard([&] {
    const std::string call = step_call(core(), settings);
    request_step(call, settings);
    std::vector<Variable> gradients;
    gradients.reserve(partitions_.size());
    for (size_t i = 0; i < partitions_.size(); ++i)
      gradients.push_back(checked_gradient(settings.op, i, gradient_of));
    result = run_step(call, settings, gradients);
  });
  return result;
}

optim::StepResult Servers::run_step(const std::string& call, StepSettings settings,
                                    std::span<const Variable> gradients) {
  const NoGrad no_grad;
  const std::vector<Variable> params = core().parameters();
  std::vector<Variable> means;
  const auto send = [&] {
    means = average_shares(cluster_->link(), call, cluster_->trainers(), partitions_, gradients);
  };
  traced(
      OpRole::rpc, "send",
      [&] { replicas_ ? replicas_->compare_during(cluster_->link(), send) : send(); }, params);
  stepped_.clear();
  for (size_t i = 0; i < means.size(); ++i) {
    if (means[i].defined()) stepped_.push_back(i);
  }
  settings.peers = this;
  const optim::StepResult result = core().step_here(
      settings, core().entries(), [&](Entry& each) { return std::move(means[index_of(each)]); });
  if (result.applied) traced(OpRole::rpc, "recv", [&] { return_parameters(); }, params);
  if (replicas_) replicas_->note_shared_step();
  return result;
}

void Servers::add_up(std::span<Squares> squares) {
  const Tensor own =
      Tensor::empty({static_cast<int64_t>(squares.size_bytes())}, DType::u8, Device::cpu());
  std::ranges::copy(std::as_bytes(squares), static_cast<std::byte*>(own.output_bytes()));
  std::vector<Parcel> all;
  traced(OpRole::rpc, "sum_norms",
         [&] { all = cluster_->link().all_gather("a step's norms", {own}); });
  for (size_t i = 0; i < squares.size(); ++i) {
    squares[i] = {};
    for (const Share& share :
         partitions_[stepped_[i * stepped_.size() / squares.size()]].shares()) {
      Squares term{};
      std::memcpy(&term, all[share.rank].front().data<uint8_t>() + i * sizeof term, sizeof term);
      squares[i] += term;
    }
  }
}

bool Servers::agree(bool can_go_on) { return all_can_go_on(cluster_->link(), can_go_on); }

void Servers::on_updated(std::span<const Update> updates) {
  changed_rows_.assign(updates.size(), {});
  for (size_t i = 0; i < updates.size(); ++i) {
    const Update& update = updates[i];
    if (update.rows != Update::Rows::listed || !update.device.is_cpu() ||
        is_remote(param(stepped_[i])))
      continue;
    changed_rows_[i] = as_tensor(std::vector(update.ids.begin(), update.ids.end()));
  }
}

void Servers::return_parameters() {
  Link& link = cluster_->link();
  Parcel own;
  for (size_t i = 0; i < stepped_.size(); ++i) {
    if (is_remote(param(stepped_[i])) || partitions_[stepped_[i]].share_of(link.rank()) == nullptr)
      continue;
    const Tensor& part = entry(stepped_[i]).state.part().value();
    const Tensor& places = changed_rows_[i];
    own.insert(own.end(), {places, places.defined() ? take_rows(part, places) : part});
  }
  std::vector<Parcel> outgoing(cluster_->trainers(), own);
  outgoing.resize(link.size());
  RowReader reader(link.exchange("a step's new parameters", std::move(outgoing)), 0);
  for (const size_t index : stepped_) {
    if (is_remote(param(index)) || !cluster_->is_trainer()) continue;
    const Tensor& value = param(index).value();
    for (const Share& share : partitions_[index].shares()) {
      if (share.rank == link.rank()) continue;
      const auto [places, rows] = reader.take(share.rank);
      places.defined() ? overwrite_rows(share.in(value), places, rows)
                       : share.in(value).copy_from(rows);
    }
    versions_on_servers_[index] = value.version();
  }
}

}  // namespace reel::detail
