// Runs an exact number of warm steps, for what is counted and not timed: it prints their calls of
// malloc as JSON, and callgrind can count their instructions.

#include <cstdio>
#include <exception>

#include "allocation_count.h"
#include "reel_chain.h"
#include "reel_models.h"

namespace {

constexpr int kWarmUpSteps = 100;

bench::Library::Made workload_named(const std::string& name) {
  if (name == "chain") return bench::make<in_reel::Chain>(bench::ChainSize());
  if (name == "mlp") return bench::make<in_reel::Mlp>(bench::MlpSize());
  if (name == "lstm") return bench::make<in_reel::Lstm>(bench::LstmSize());
  throw reel::Error("no workload is named " + name);
}

int64_t allocations_in(int steps, bench::Workload& workload) {
  const int64_t before = allocation_count;
  for (int step = 0; step < steps; ++step) workload.step();
  return allocation_count - before;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw reel::Error("the arguments are chain, mlp or lstm; threads; steps");
  reel::set_num_threads(std::stoi(argv[2]));
  const bench::Library::Made workload = workload_named(argv[1]);
  if (allocations_in(kWarmUpSteps, *workload) == 0)
    throw reel::Error("even the first step seems to allocate nothing, so malloc is not counted");
  const int64_t allocations = allocations_in(std::stoi(argv[3]), *workload);
  std::printf("{\"allocations\": %s, \"ops_in_chain\": %d}\n", std::to_string(allocations).c_str(),
              2 * bench::ChainSize().links);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
