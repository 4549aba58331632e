#include "ranks.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifdef REEL_LAUNCHER
#include <mpi.h>

#include <reel/dist.h>
#endif

using namespace reel;

Ranks::Ranks(CommandLine& line, const std::vector<std::string>& modes)
    : line_(line), mode_(modes.front()) {
  line.add("--ranks", count_, "Processes to start on this machine; or start it under mpiexec", 1,
           64);
  line.add_choice("--parallel", mode_, modes, "How the ranks share the work");
  line.add("--servers", servers_, "Ranks that only serve, with --parallel servers", 1, INT32_MAX);
  line.add_positive("--timeout", timeout_, "Seconds that a rank waits for the others");
}

namespace {

void add_later_groups(optim::Optimizer& optimizer, const std::vector<Ranks::Group>& groups) {
  for (const Ranks::Group& group : std::span(groups).subspan(1)) {
    std::visit(
        [&](const auto& rule) { optimizer.add_group(group.parameters, rule, group.options); },
        group.rule);
  }
}

optim::Optimizer alone(const std::vector<Ranks::Group>& groups) {
  const Ranks::Group& first = groups.front();
  optim::Optimizer optimizer = std::visit(
      [&](const auto& rule) { return optim::Optimizer(first.parameters, rule, first.options); },
      first.rule);
  add_later_groups(optimizer, groups);
  return optimizer;
}

}  // namespace

#ifdef REEL_LAUNCHER

struct Ranks::Job {
  dist::Communicator trainers = dist::world();
  std::optional<dist::DataParallel> parallel;
};

namespace {

bool is_under_a_launcher() {
  return std::getenv("PMIX_RANK") != nullptr || std::getenv("PMI_RANK") != nullptr;
}

[[noreturn]] void run_again(int count, char** argv) {
  std::vector<std::string> words{REEL_LAUNCHER, "-n", std::to_string(count)};
#ifdef OPEN_MPI
  words.insert(words.end(), {"--oversubscribe", "--bind-to", "none", "--allow-run-as-root"});
#endif
  for (; *argv != nullptr; ++argv) words.emplace_back(*argv);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  if (isatty(STDOUT_FILENO) == 0) setenv("TERM", "dumb", 1);  // Open MPI poses as a terminal.
  execvp(arguments[0], arguments.data());
  throw Error(fmt::format("--ranks needs MPI's launcher, and '{}' cannot be run: {}", words[0],
                          std::strerror(errno)));
}

}  // namespace

Device Ranks::start(char** argv, Device device) {
  if (!is_under_a_launcher()) {
    if (count_ == 1 && !line_.was_given("--parallel")) return device;
    run_again(count_, argv);
  }
  job_ = std::make_unique<Job>();
  const dist::Communicator& world = dist::world();
  world.set_timeout(timeout_);
  if (mode_ != "servers") servers_ = 0;
  if (servers_ >= world.size())
    throw Error(fmt::format("--servers is {}, so --ranks must be at least {}, not {}", servers_,
                            servers_ + 1, world.size()));
  shard_.count = world.size() - servers_;
  shard_.rank = world.rank();
  if (world.rank() > 0 && std::freopen("/dev/null", "w", stdout) == nullptr)
    throw Error("cannot open /dev/null");
  fmt::print("{} ranks, --parallel {}\n", world.size(), mode_);
  return device.is_cpu() ? device
                         : Device::cuda((device.index() + world.rank()) % cuda::device_count());
}

Variable Ranks::table(int64_t height, int64_t width, double stddev, DType dtype) {
  return dist::table(height, width, {.stddev = stddev, .dtype = dtype});
}

std::optional<optim::Optimizer> Ranks::optimizer(const nn::Module& model,
                                                 const std::vector<Group>& groups) {
  if (!job_) return alone(groups);
  if (mode_ == "data") {
    job_->parallel.emplace(dist::world(), model);
    return alone(groups);
  }
  const Group& first = groups.front();
  if (mode_ == "dgc") {
    dist::DGCMomentum compressed(dist::world(), first.parameters,
                                 {.momentum = std::get<optim::Momentum>(first.rule).momentum},
                                 first.options);
    add_later_groups(compressed, groups);
    return compressed;
  }
  dist::ShardedOptimizer sharded = std::visit(
      [&](const auto& rule) {
        return dist::ShardedOptimizer(dist::world(), first.parameters, rule, first.options,
                                      {.dedicated_servers = servers_});
      },
      first.rule);
  add_later_groups(sharded, groups);
  if (sharded.is_server()) {
    sharded.serve();
    return std::nullopt;
  }
  job_->trainers = sharded.trainers();
  return sharded;
}

void Ranks::take_mean(std::span<double> numbers) const {
  if (job_)
    job_->trainers.all_reduce(Tensor::borrow(numbers.data(), {std::ssize(numbers)}),
                              dist::ReduceOp::mean);
}

double Ranks::sum(double number) const { return job_ ? job_->trainers.all_reduce(number) : number; }

int64_t Ranks::bytes_sent() const { return job_ ? job_->trainers.bytes_sent() : 0; }

void Ranks::list_state(State& state) const {
  if (job_) job_->trainers.list_state(state);
}

#else
// NOLINTBEGIN(readability-convert-member-functions-to-static)

struct Ranks::Job {};

Device Ranks::start(char** /*argv*/, Device device) {
  if (count_ > 1 || line_.was_given("--parallel"))
    throw Error("--ranks and --parallel need MPI, and this was built without it");
  return device;
}

Variable Ranks::table(int64_t /*height*/, int64_t /*width*/, double /*stddev*/, DType /*dtype*/) {
  throw Error("a distributed table needs MPI");
}

std::optional<optim::Optimizer> Ranks::optimizer(const nn::Module& /*model*/,
                                                 const std::vector<Group>& groups) {
  return alone(groups);
}

void Ranks::take_mean(std::span<double> /*numbers*/) const {}
double Ranks::sum(double number) const { return number; }
int64_t Ranks::bytes_sent() const { return 0; }
void Ranks::list_state(State& /*state*/) const {}

// NOLINTEND(readability-convert-member-functions-to-static)
#endif

Ranks::~Ranks() = default;
