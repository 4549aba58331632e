#include <reel/dist/data_parallel.h>

#include <algorithm>
#include <exception>
#include <map>

#include <reel/autograd/engine.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/base/internal/at_exit.h>
#include <reel/base/internal/option_checks.h>
#include <reel/dist/internal/agreement.h>
#include <reel/dist/internal/averaging.h>
#include <reel/dist/internal/traced.h>
#include <reel/optim/step_in_backward.h>

namespace reel::dist {
namespace {

using detail::fail;
using detail::Link;
using detail::traced;

constexpr const char* kOp = "DataParallel";

// It changes when a gradient is replaced or written to.
using Stamp = std::pair<const void*, uint64_t>;

Stamp stamp_of(const Variable& gradient) {
  if (!gradient.defined()) return {};
  const Tensor& values = detail::stored_values(gradient);
  return {values.raw_data(), values.version()};
}

struct Bucket {
  std::vector<Variable> params;
  std::vector<detail::Partition> partitions = {};
  // Of the pass in progress.
  size_t active = 0, waiting_for = 0;
  std::vector<Variable> gradients = {}, means = {};
  std::vector<Stamp> stamps = {};
};

// In the order in which they are sent.
std::vector<Bucket> buckets_of(const std::vector<Variable>& params,
                               const DataParallelOptions& options) {
  struct Open {
    size_t index;
    int64_t room;
  };
  std::map<DType, Open> open;
  std::vector<Bucket> buckets;
  for (const Variable& param : params) {
    const int64_t bytes = param.shape().numel() * static_cast<int64_t>(size_of(param.dtype()));
    const auto [found, is_first] = open.try_emplace(param.dtype());
    Open& bucket = found->second;
    if (is_first || bytes > bucket.room) {
      bucket = {buckets.size(), is_first ? options.last_bucket_bytes : options.bucket_bytes};
      buckets.emplace_back();
    }
    bucket.room -= bytes;
    buckets[bucket.index].params.push_back(param);
  }
  std::ranges::reverse(buckets);
  return buckets;
}

std::vector<Variable> buffers_of(const nn::Module& module) {
  std::vector<Variable> buffers;
  for (nn::NamedParameter& buffer : module.named_buffers())
    buffers.push_back(std::move(buffer.value));
  return buffers;
}

detail::Facts facts_of(const char* op, const std::vector<Variable>& variables,
                       detail::Facts facts = {}) {
  for (const Variable& variable : variables) {
    if (!variable.is_dense()) fail("{}: a buffer is sparse or undefined; it must be dense", op);
    facts.push_back(detail::fact_of(variable));
  }
  return facts;
}

}  // namespace

class DataParallel::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(std::shared_ptr<Link> link, const std::vector<Variable>& params,
       const DataParallelOptions& options)
      : link_(std::move(link)), buckets_(buckets_of(params, options)), buffers_(options.buffers) {
    for (Bucket& bucket : buckets_)
      bucket.partitions = detail::balanced_partitions(bucket.params, link_->size());
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    for (HookHandle& hook : hooks_) hook.remove();
  }

  void start() {
    for (Bucket& bucket : buckets_) {
      for (Variable& param : bucket.params) {
        param.set_property(detail::kAveragedAtEndOfPass,
                           std::weak_ptr<const void>(weak_from_this()));
        const detail::ScopedValue<bool> thawed(param.attributes().trainable,
                                               true);  // It may be, later.
        hooks_.push_back(param.register_reduce_hook(
            [this, &bucket](Variable& /*leaf*/) { on_gradient(bucket); }));
      }
    }
  }

  void average() {
    if (is_in_a_pass_) fail("DataParallel::average: it was called inside a backward pass");
    begin_pass();
    end_pass();
  }

  const std::shared_ptr<Link>& link() const { return link_; }
  int pauses = 0;

 private:
  // The engine drops its callback if the pass throws.
  struct Unfinished {
    explicit Unfinished(std::shared_ptr<Impl> owner) : impl(std::move(owner)) {}
    Unfinished(const Unfinished&) = delete;
    Unfinished& operator=(const Unfinished&) = delete;
    ~Unfinished() {
      if (impl) impl->abandon_pass();
    }
    std::shared_ptr<Impl> impl;
  };

  void on_gradient(Bucket& bucket) {
    if (pauses > 0) return;
    if (!is_in_a_pass_) {
      begin_pass();
      at_end_of_pass([pass = std::make_shared<Unfinished>(shared_from_this())] {
        std::exchange(pass->impl, nullptr)->end_pass();
      });
    }
    // A bucket waits for the next hook, so that its parameters' later hooks have run. The last is
    // quicker on this thread, which would only wait for it.
    while (has_worker_ && sent_ + 1 < buckets_.size() && buckets_[sent_].waiting_for == 0) {
      const size_t index = take_next();
      traced(
          OpRole::dist, "start_all_reduce",
          [&] { link_->worker().submit([this, index] { reduce(index); }); },
          buckets_[index].params);
    }
    if (bucket.waiting_for > 0) --bucket.waiting_for;
  }

  void begin_pass() {
    for (Bucket& bucket : buckets_) {
      bucket.waiting_for = bucket.active =
          std::ranges::count(bucket.params, false, &Variable::stop_gradient);
    }
    sent_ = 0;
    is_in_a_pass_ = true;
  }

  size_t take_next() {
    Bucket& bucket = buckets_[sent_];
    for (size_t i = 0; i < bucket.params.size(); ++i) {
      const Variable gradient = bucket.params[i].grad();
      bucket.gradients.push_back(gradient.defined() ? gradient.detach() : gradient);
      bucket.stamps.push_back(stamp_of(gradient));
      bucket.partitions[i].device = bucket.params[i].device();
    }
    return sent_++;
  }

  void reduce(size_t index) noexcept {
    if (error_) return;
    try {
      link_->guard([&] {
        Bucket& bucket = buckets_[index];
        const std::string call =
            fmt::format("DataParallel's mean of bucket {}, with {} and {} that get gradients",
                        index, detail::fact_of(bucket.params.front()), bucket.active);
        bucket.means = detail::average_on_all(*link_, call, bucket.partitions, bucket.gradients);
      });
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  void end_pass() {
    const NoGrad no_grad;
    const detail::AtExit forget([&] { forget_pass(); });
    if (sent_ > 0) traced(OpRole::dist, "wait_for_all_reduce", [&] { link_->worker().drain(); });
    if (!error_) link_->guard([&] { require_unchanged(); });
    while (sent_ < buckets_.size()) {
      const size_t index = take_next();
      traced(OpRole::dist, "all_reduce", [&] { reduce(index); }, buckets_[index].params);
    }
    if (error_) std::rethrow_exception(error_);
    for (Bucket& bucket : buckets_) {
      for (size_t i = 0; i < bucket.params.size(); ++i)
        bucket.params[i].set_grad(std::move(bucket.means[i]));
    }
    if (buffers_.empty()) return;
    traced(OpRole::dist, "broadcast", [&] {
      link_->guard([&] {
        detail::copy_from_first(*link_, "DataParallel's broadcast of buffers", buffers_);
      });
    });
  }

  void require_unchanged() const {
    for (const Bucket& bucket : std::span(buckets_).first(sent_)) {
      for (size_t i = 0; i < bucket.params.size(); ++i) {
        if (stamp_of(bucket.params[i].grad()) == bucket.stamps[i]) continue;
        fail(
            "DataParallel: the gradient of {} changed after it was sent, as by a pass inside a "
            "hook; do that before or after this pass",
            detail::describe(bucket.params[i]));
      }
    }
  }

  void abandon_pass() noexcept {
    link_->worker().drain();
    if (!error_) link_->post(detail::Intent::failure, "its backward pass threw");
    forget_pass();
  }

  void forget_pass() {
    link_->worker().drain();
    for (Bucket& bucket : buckets_) {
      bucket.gradients = bucket.means = {};
      bucket.stamps.clear();
    }
    error_ = nullptr;
    is_in_a_pass_ = false;
  }

  std::shared_ptr<Link> link_;
  bool has_worker_ = link_->size() > 1 && detail::Channel::allows_threads();
  std::vector<Bucket> buckets_;
  std::vector<Variable> buffers_;
  std::vector<HookHandle> hooks_;

  bool is_in_a_pass_ = false;
  size_t sent_ = 0;
  std::exception_ptr error_;  // The worker's until it is drained.
};

DataParallel::DataParallel(const Communicator& communicator, std::vector<Variable> params,
                           const DataParallelOptions& options) {
  Link& link = *communicator.link();
  link.guard([&] {
    params = detail::distinct_parameters(kOp, std::move(params));
    if (params.empty()) fail("DataParallel: the list of parameters is empty");
    detail::require_positive(kOp, "bucket_bytes", options.bucket_bytes);
    detail::require_positive(kOp, "last_bucket_bytes", options.last_bucket_bytes);
    for (const Variable& param : params) {
      if (!param.attributes().is_distributed) continue;
      fail("DataParallel: {} has is_distributed set, which needs servers; use a ShardedOptimizer",
           detail::describe(param));
    }
    impl_ = std::make_shared<Impl>(communicator.link(), params, options);
    impl_->start();
    params.insert(params.end(), options.buffers.begin(), options.buffers.end());
    const std::string sizes =
        fmt::format("buckets of {} and {} bytes, and {} buffers", options.bucket_bytes,
                    options.last_bucket_bytes, options.buffers.size());
    detail::require_same(link, kOp, facts_of(kOp, params, {sizes}));
    link.connect_gpus(params.front().device());
    detail::copy_from_first(link, kOp, params);
  });
}

DataParallel::DataParallel(const Communicator& communicator, const nn::Module& module)
    : DataParallel(communicator, module.parameters(), {.buffers = buffers_of(module)}) {}

DataParallel::DataParallel(DataParallel&& other) noexcept = default;
DataParallel& DataParallel::operator=(DataParallel&& other) noexcept = default;
DataParallel::~DataParallel() = default;

DataParallel::Impl& DataParallel::impl() const {
  if (!impl_) fail("DataParallel: it has been moved from");
  return *impl_;
}

DataParallel::NoSync DataParallel::no_sync() { return NoSync(impl().shared_from_this()); }

void DataParallel::average() { impl().average(); }

void DataParallel::list_state(State& state) const { state.share_among(impl().link()); }

DataParallel::NoSync::NoSync(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {
  ++impl_->pauses;
}

DataParallel::NoSync::~NoSync() {
  if (impl_) --impl_->pauses;
}

void broadcast_buffers(const Communicator& communicator, const nn::Module& module) {
  constexpr const char* kName = "broadcast_buffers";
  Link& link = *communicator.link();
  traced(OpRole::dist, "broadcast", [&] {
    link.guard([&] {
      const std::vector<Variable> buffers = buffers_of(module);
      detail::require_same(link, kName, facts_of(kName, buffers));
      detail::copy_from_first(link, kName, buffers);
    });
  });
}

}  // namespace reel::dist
