// A whole program for jobs.sh, which looks at how it ends.

#include <mpi.h>
#include <reel/dist.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

using namespace reel;

void require(bool holds) {
  if (!holds) throw Error("a wrong result");
}

void send_more_than_an_int_counts() {
  const dist::Communicator& world = dist::world();
  const Tensor bytes = Tensor::full({(int64_t{1} << 31) + 5}, world.rank(), DType::u8);
  bytes.slice(0, -1, INT64_MAX).fill(7 - world.rank());
  world.broadcast(bytes, 1);
  require(bytes.slice(0, 0, INT64_MAX, 1 << 29).to_vector<int>() == std::vector(5, 1));
  require(bytes.slice(0, -2, INT64_MAX).to_vector<int>() == std::vector{1, 6});
}

// Without threads, so DataParallel must do with this one.
void use_mpi_of_its_own() {
  MPI_Init(nullptr, nullptr);
  const std::vector<Variable> params{parameter(Tensor::ones({1})), parameter(Tensor::ones({1}))};
  const dist::DataParallel parallel(dist::world(), params,
                                    {.bucket_bytes = 4, .last_bucket_bytes = 4});
  sum(params[0] * params[1] * (2 * dist::world().rank())).backward();
  require(params[1].grad().item() == dist::world().size() - 1);
  MPI_Finalize();
}

// The child runs the destructors of statics, the world's among them.
void fork_a_child_that_exits() {
  const std::vector<Variable> params{parameter(Tensor::ones({1})), parameter(Tensor::ones({1}))};
  const dist::DataParallel parallel(dist::world(), params,
                                    {.bucket_bytes = 4, .last_bucket_bytes = 4});
  sum(params[0] * (params[1] * 2)).backward();
  if (fork() == 0) std::exit(0);
  int status = -1;
  wait(&status);
  require(status == 0 && dist::world().all_reduce(1.0) == dist::world().size());
}

// Rank 1 meets its fate in the third step. The checkpoint holds the number of steps in each
// element.
void train(const std::string& fate, int servers, const std::string& path) {
  const dist::Communicator& world = dist::world();
  const std::vector<Variable> params{parameter(Tensor::zeros({100'000}), "w")};
  dist::ShardedOptimizer optimizer(world, params, optim::Momentum{0}, {.lr = 1}, {servers});
  world.set_timeout(fate == "is-stuck" ? 2 : 600);
  if (optimizer.is_server()) return optimizer.serve();
  io::Checkpoint checkpoint;
  checkpoint.add("model", params).add("optimizer", optimizer);
  if (fate == "resumes") checkpoint.load(path);
  require(mean(params[0]).item() == static_cast<double>(optimizer.applied_steps()));
  for (int step = 0; step < 4; ++step) {
    if (step == 2 && world.rank() == 1) {
      if (fate == "throws") throw Error("a bad batch");
      if (fate == "returns") return;
      if (fate == "dies") std::raise(SIGKILL);
      if (fate == "is-stuck") pause();
    }
    optimizer.minimize(-sum(params[0]));
    checkpoint.save(path);
  }
  if (world.rank() == 0)
    std::printf("%d ranks, %d steps\n", world.size(), static_cast<int>(optimizer.applied_steps()));
}

}  // namespace

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  if (words.at(0) == "huge") {
    send_more_than_an_int_counts();
  } else if (words.at(0) == "threads") {
    if (dist::world().rank() == 0) std::printf("%d\n", num_threads());
  } else if (words.at(0) == "forks") {
    fork_a_child_that_exits();
  } else if (words.at(0) == "own-mpi") {
    use_mpi_of_its_own();
  } else {
    train(words.at(0), std::stoi(words.at(1)), words.at(2));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
