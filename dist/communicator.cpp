#include <reel/dist/communicator.h>

#include <algorithm>
#include <array>

#include <reel/base/internal/option_checks.h>
#include <reel/dist/internal/agreement.h>
#include <reel/dist/internal/averaging.h>
#include <reel/dist/internal/link.h>
#include <reel/dist/internal/machine.h>
#include <reel/dist/internal/traced.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/logic.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/layout.h>

namespace reel {
namespace dist {
namespace {

using detail::fail;
using detail::Link;
using detail::Parcel;

const char* name_of(ReduceOp reduction) {
  return std::array{"sum", "mean", "min", "max"}.at(static_cast<size_t>(reduction));
}

Tensor reduced(std::span<const Tensor> terms, ReduceOp reduction) {
  const bool is_sum = reduction == ReduceOp::sum || reduction == ReduceOp::mean;
  const bool is_float = is_floating(terms.front().dtype());
  if (is_sum && is_float) {
    const std::vector<Variable> all(terms.begin(), terms.end());
    return detail::sum_over(all, reduction == ReduceOp::mean ? std::ssize(terms) : 1).value();
  }
  Variable total = terms.front();
  for (const Variable term : terms.subspan(1)) {
    if (is_sum) {
      total = total + term;
    } else if (is_float) {
      total = reduction == ReduceOp::min ? minimum(total, term) : maximum(total, term);
    } else {
      total = where(reduction == ReduceOp::min ? term < total : total < term, term, total);
    }
  }
  return total.value();
}

// Each rank reduces one stretch, and hands it to the others.
void all_reduce_by_stretches(Link& link, const std::string& call, const Tensor& tensor,
                             ReduceOp reduction) {
  const Tensor flat = tensor.contiguous().reshape({tensor.numel()});
  std::vector<Parcel> outgoing(link.size());
  for (int rank = 0; rank < link.size(); ++rank) outgoing[rank] = {link.stretch_of(flat, rank)};
  std::vector<Tensor> terms;
  for (const Parcel& parcel : link.exchange(call, std::move(outgoing)))
    terms.push_back(parcel.front().to(tensor.device()));
  const std::vector<Parcel> results = link.all_gather(call, {reduced(terms, reduction)});
  for (int rank = 0; rank < link.size(); ++rank)
    link.stretch_of(flat, rank).copy_from(results[rank].front());
  if (!tensor.is_contiguous()) tensor.copy_from(flat.reshape(tensor.shape()));
}

// An error in one rank's arguments reaches the others too.
void run(Link& link, const char* op, detail::FunctionRef<void()> work) {
  const NoGrad no_grad;
  detail::traced(OpRole::dist, op, [&] { link.guard(work); });
}

class World {
 public:
  World() {
    detail::share_out_cores(*link_);
    detail::agree_on_loader_seeds(*link_, "the start of the job");
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() {
    if (!origin_.is_this_process()) {
      [[maybe_unused]] const Communicator* its_thread_is_not_in_a_fork = communicator_.release();
      return;
    }
    link_->close();
    detail::Channel::end_mpi();
  }

  Communicator& communicator() { return *communicator_; }

 private:
  detail::Origin origin_;
  std::shared_ptr<Link> link_ = std::make_shared<Link>(detail::Channel::world());
  std::unique_ptr<Communicator> communicator_ = std::make_unique<Communicator>(link_);
};

}  // namespace

const std::shared_ptr<Link>& Communicator::link() const {
  if (!link_) fail("Communicator: it has been moved from");
  return link_;
}

int Communicator::rank() const { return link()->rank(); }

int Communicator::size() const { return link()->size(); }

void Communicator::barrier() const {
  run(*link(), "barrier", [&] { link_->all_gather("barrier", {}); });
}

void Communicator::broadcast(const Tensor& tensor, int root) const {
  run(*link(), "broadcast", [&] {
    detail::require_defined("broadcast", tensor, "the tensor");
    if (root < 0 || root >= size())
      fail("broadcast: the root is {}; there are ranks from 0 to {}", root, size() - 1);
    if (rank() != root) detail::require_writable(tensor, "broadcast");
    const std::string call =
        fmt::format("broadcast of {} {} from rank {}", tensor.dtype(), tensor.shape(), root);
    const Parcel given = link_->broadcast(call, {tensor}, root);
    if (rank() != root) tensor.copy_from(given.front());
  });
}

void Communicator::all_reduce(const Tensor& tensor, ReduceOp reduction) const {
  run(*link(), "all_reduce", [&] {
    detail::require_defined("all_reduce", tensor, "the tensor");
    detail::require_writable(tensor, "all_reduce");
    if (reduction == ReduceOp::mean) detail::require_float("all_reduce", tensor);
    if (reduction == ReduceOp::sum && tensor.dtype() == DType::boolean)
      fail("all_reduce: booleans have no sum; take their max, or cast them first");
    const std::string call = fmt::format("all_reduce to the {} of {} {}", name_of(reduction),
                                         tensor.dtype(), tensor.shape());
    all_reduce_by_stretches(*link_, call, tensor, reduction);
  });
}

double Communicator::all_reduce(double number, ReduceOp reduction) const {
  const Tensor tensor = Tensor::full({}, number, DType::f64, Device::cpu());
  all_reduce(tensor, reduction);
  return tensor.item();
}

std::vector<Tensor> Communicator::all_gather(const Tensor& tensor) const {
  std::vector<Tensor> all;
  run(*link(), "all_gather", [&] {
    detail::require_defined("all_gather", tensor, "the tensor");
    const std::string call = fmt::format("all_gather of {}", tensor.dtype());
    for (const Parcel& parcel : link_->all_gather(call, {tensor.clone()}))
      all.push_back(parcel.front().to(tensor.device()));
  });
  return all;
}

void Communicator::set_timeout(double seconds) const {
  detail::require_positive("set_timeout", "the number of seconds", seconds);
  link()->account().timeout = seconds;
}

double Communicator::timeout() const { return link()->account().timeout; }

int64_t Communicator::bytes_sent() const { return link()->account().bytes_sent; }

void Communicator::list_state(State& state) const { state.share_among(link()); }

Communicator& world() {
  static World everyone;
  return everyone.communicator();
}

}  // namespace dist

dist::Communicator detail::copy_of_mpi_communicator(int handle) {
  auto link = std::make_shared<Link>(Channel::copy_of(handle));
  agree_on_loader_seeds(*link, "from_mpi");
  return dist::Communicator(std::move(link));
}

}  // namespace reel
