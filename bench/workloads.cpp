#include "workloads.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <future>
#include <numeric>
#include <random>

namespace bench {
namespace {

// Three products for each layer, except that the input needs no gradient.
double flops_of(const MlpSize& size) {
  double total = 0;
  for (size_t layer = 0; layer + 1 < size.widths.size(); ++layer) {
    const int64_t product = 2 * size.batch * size.widths[layer] * size.widths[layer + 1];
    total += static_cast<double>(product * (layer == 0 ? 2 : 3));
  }
  return total;
}

double flops_of(const CnnSize& size) {
  const int64_t pixels = size.side * size.side;
  const int64_t dense = (pixels / 16 * size.second + size.classes) * size.hidden;
  const int64_t first = pixels * 9 * size.first;
  const int64_t second = first / 4 * size.second;
  return static_cast<double>(2 * size.batch * (2 * first + 3 * (second + dense)));
}

// Of the projections and the head.
double flops_of(const Gpt2Size& size) {
  return static_cast<double>(6 * size.batch * size.length * size.width *
                             (12 * size.width * size.layers + size.vocabulary));
}

int64_t product_of(const std::vector<int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

// Of the projections.
double flops_of(const LlamaSize& size) {
  return static_cast<double>(6 * size.batch * size.length * size.layers * size.width *
                             (4 * size.width + 3 * size.hidden));
}

std::vector<Entry> entries_of(const Library& library) {
  // The gradient is read twice; the parameter and both moments are read and written.
  constexpr double kAdamBytes = 8 * sizeof(float);
  constexpr int64_t kLarge = 1 << 20;
  const auto fan_in = [&](const char* name, FanInSize size, bool is_bound_by_memory) -> Entry {
    const auto bytes =
        static_cast<double>((size.contributions + 1) * size.elements * sizeof(float));
    return {name, [&library, size] { return library.fan_in(size); }, 0,
            is_bound_by_memory ? bytes : 0};
  };
  const auto llama = [&](const char* name, LlamaSize size) -> Entry {
    return {name, [&library, size] { return library.llama(size); }, flops_of(size)};
  };
  const auto bag = [&](const char* name, bool is_bf16) -> Entry {
    const SparseSize size{.lookups = 1, .ids = 128, .batches = 4096, .bag = 8, .is_bf16 = is_bf16};
    return {name, [&library, size] { return library.sparse_step(size); }};
  };
  const auto bytes = [&](const char* name, BytesSize::Op op) -> Entry {
    const BytesSize size{op};
    const auto count = static_cast<double>(product_of({size.shape.begin(), size.shape.end()}));
    const bool writes = op == BytesSize::Op::invert || op == BytesSize::Op::flip;
    return {name, [&library, size] { return library.bytes(size); }, 0, writes ? 2 * count : count};
  };
  constexpr DecodeSize kDecode;
  constexpr int64_t kFannedIn = FanInSize{}.contributions * kLarge;
  return {
      {"chain", [&] { return library.chain({}); }},
      fan_in("fan_in_small", {1024, false}, false),
      fan_in("fan_in_small_sorted", {1024, true}, false),
      fan_in("fan_in_large", {kLarge, false}, true),
      fan_in("fan_in_large_sorted", {kLarge, true}, true),
      {"sparse_step", [&] { return library.sparse_step({}); }},
      {"sparse_step_10x", [&] { return library.sparse_step({.height = 10'000'000}); }},
      {"mlp", [&] { return library.mlp({}); }, flops_of(MlpSize())},
      {"cnn", [&] { return library.cnn({}); }, flops_of(CnnSize())},
      {"lstm", [&] { return library.lstm({}); }},
      {"gpt2", [&] { return library.gpt2({}); }, flops_of(Gpt2Size())},
      llama("llama", {false}),
      llama("llama_bf16", {true}),
      llama("llama_long", {false, 1024}),
      llama("llama_long_bf16", {true, 1024}),
      {"resnet18", [&] { return library.resnet18({false}); }},
      {"resnet18_bf16", [&] { return library.resnet18({true}); }},
      {"decode_bf16", [&] { return library.decode({}); }, 0,
       2.0 * kDecode.width * kDecode.vocabulary},
      bag("bag", false),
      bag("bag_bf16", true),
      bytes("bytes_max", BytesSize::Op::max),
      bytes("bytes_any", BytesSize::Op::any),
      bytes("bytes_sum", BytesSize::Op::sum),
      bytes("bytes_argmax", BytesSize::Op::argmax),
      bytes("bytes_invert", BytesSize::Op::invert),
      bytes("bytes_flip", BytesSize::Op::flip),
      {"optim_small", [&] { return library.optim(kOptimSmall); }},
      {"optim_large", [&] { return library.optim(kOptimLarge); }, 0,
       kAdamBytes * kOptimLarge.tensors * kOptimLarge.elements},
      {"peak_read", [&] { return library.peak_read(kFannedIn); }},
      {"peak_gemm", [&] { return library.peak_gemm(kPeakGemmSize); },
       2 * std::pow(kPeakGemmSize, 3)},
      {"peak_stream", [&] { return library.peak_stream(kPeakStreamElements); }, 0,
       kPeakStreamBytes},
  };
}

/// Two models that each take many steps, one after the other or on a thread each.
class TwoModels : public Workload {
 public:
  TwoModels(Library::Made first, Library::Made second, std::launch policy)
      : first_(std::move(first)), second_(std::move(second)), policy_(policy) {}

  void step() override {
    std::future<void> second = std::async(policy_, [&] { train(*second_); });
    train(*first_);
    second.get();
  }

  std::vector<double> results() override {
    step();
    return {first_->results().back(), second_->results().back()};
  }

 private:
  static void train(Workload& model) {
    for (int step = 0; step < 200; ++step) model.step();
  }

  Library::Made first_, second_;
  std::launch policy_;
};

/// Pairs whose times are compared with each other. Each 1x size takes at least twice a 32 MiB
/// cache.
std::vector<Entry> paired_entries_of(const Library& library) {
  std::vector<Entry> entries;
  for (const int times : {1, 10}) {
    const auto add = [&](const std::string& name, const auto& make, auto size) {
      entries.push_back(
          {name + "_" + std::to_string(times) + "x", [&make, size] { return make(size); }});
    };
    add("ops", library.chain, ChainSize{.links = 50'000 * times});
    add("eager_contributions", library.fan_in, FanInSize{1024, false, 16384 * times});
    add("sorted_contributions", library.fan_in, FanInSize{1024, true, 16384 * times});
    // The table grows too, or ever more of the rows would be repeats.
    add("rows", library.sparse_step,
        SparseSize{.height = 100'000L * times, .ids = 16384L * times, .batches = 4});
    add("parameters", library.optim, OptimSize{16384 * times, 256});
  }
  const auto two_mlps = [&](std::launch policy) {
    return [&library, policy] {
      return std::make_unique<TwoModels>(library.mlp({}), library.mlp({}), policy);
    };
  };
  entries.push_back({"two_mlps_in_turn", two_mlps(std::launch::deferred)});
  entries.push_back({"two_mlps_at_once", two_mlps(std::launch::async)});
  return entries;
}

// Of this process, or 0 where the system does not tell.
double peak_kib() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double peak = 0;
  status >> peak;
  return peak;
}

void time(benchmark::State& state, const Library& library, const Entry& entry,
          Library::Made& kept) {
  library.set_threads(static_cast<int>(state.range(0)));
  static const double kib_at_start = peak_kib();
  if (!kept) kept = entry.make();
  for (int warm_up = 0; warm_up < 3; ++warm_up) kept->step();
  for ([[maybe_unused]] const auto iteration : state) kept->step();
  state.counters["peak_kib"] = peak_kib();
  state.counters["kib_at_start"] = kib_at_start;
  state.counters["flops"] = entry.flops;
  state.counters["bytes"] = entry.bytes;
}

void check(benchmark::State& state, const Entry& entry) {
  std::vector<double> results;
  for ([[maybe_unused]] const auto iteration : state) results = entry.make()->results();
  for (size_t i = 0; i < results.size(); ++i)
    state.counters["result" + std::to_string(i)] = results[i];
}

}  // namespace

void Parameters::add(std::vector<int64_t> shape, int64_t fan, float centre) {
  shapes.push_back(std::move(shape));
  centres_and_bounds.push_back({centre, 1 / std::sqrt(static_cast<float>(fan))});
}

void Parameters::add_layer(const std::vector<int64_t>& weight) {
  add(weight, product_of(weight) / weight[0]);
  add({weight[0]}, product_of(weight) / weight[0]);
}

std::vector<float> Parameters::values(size_t index) const {
  const auto [centre, bound] = centres_and_bounds[index];
  std::vector<float> drawn = numbers(product_of(shapes[index]), index + 2, bound);
  for (float& value : drawn) value += centre;
  return drawn;
}

Parameters MlpSize::parameters() const {
  Parameters list;
  for (size_t layer = 1; layer < widths.size(); ++layer)
    list.add_layer({widths[layer], widths[layer - 1]});
  return list;
}

Parameters CnnSize::parameters() const {
  Parameters list;
  list.add_layer({first, 1, 3, 3});
  list.add_layer({second, first, 3, 3});
  list.add_layer({hidden, second * side * side / 16});
  list.add_layer({classes, hidden});
  return list;
}

Parameters LstmSize::parameters() const {
  Parameters list;
  list.add({4 * width, width}, width);
  list.add_layer({4 * width, width});
  return list;
}

Parameters Gpt2Size::parameters() const {
  Parameters list{.lr = 1e-4};
  const auto add_norm = [&] {
    list.add({width}, width, 1);
    list.add({width}, width);
  };
  const auto add_projection = [&](int64_t inputs, int64_t outputs) {
    list.add(is_bf16 ? std::vector{outputs, inputs} : std::vector{inputs, outputs}, inputs);
    list.add({outputs}, inputs);
  };
  list.add({vocabulary, width}, width);
  list.add({positions, width}, width);
  for (int layer = 0; layer < layers; ++layer) {
    add_norm();
    add_projection(width, 3 * width);
    add_projection(width, width);
    add_norm();
    add_projection(width, 4 * width);
    add_projection(4 * width, width);
  }
  add_norm();
  return list;
}

Parameters LlamaSize::parameters() const {
  Parameters list{.lr = 1e-4};
  for (int layer = 0; layer < layers; ++layer) {
    list.add({width}, width, 1);
    for (int projection = 0; projection < 4; ++projection) list.add({width, width}, width);
    list.add({width}, width, 1);
    list.add({hidden, width}, width);
    list.add({hidden, width}, width);
    list.add({width, hidden}, hidden);
  }
  return list;
}

std::vector<float> LlamaSize::rotations(bool are_sines) const {
  const int64_t pairs = width / heads / 2;
  std::vector<float> values;
  for (int64_t position = 0; position < length; ++position) {
    for (int64_t i = 0; i < 2 * pairs; ++i) {
      const double turn = static_cast<double>(i % pairs) / static_cast<double>(pairs);
      const double angle = static_cast<double>(position) * std::pow(1e4, -turn);
      values.push_back(
          static_cast<float>(are_sines ? std::sin(i < pairs ? -angle : angle) : std::cos(angle)));
    }
  }
  return values;
}

Parameters ResNetSize::parameters() const {
  Parameters list;
  const auto add_layer = [&](int64_t outputs, int64_t inputs, int64_t kernel) {
    list.add({outputs, inputs, kernel, kernel}, inputs * kernel * kernel);
    list.add({outputs}, outputs, 1);
    list.add({outputs}, outputs);
  };
  int64_t inputs = blocks[0];
  add_layer(inputs, 3, 7);
  for (const int64_t outputs : blocks) {
    add_layer(outputs, inputs, 3);
    add_layer(outputs, outputs, 3);
    if (outputs != inputs) add_layer(outputs, inputs, 1);
    inputs = outputs;
  }
  list.add_layer({classes, inputs});
  return list;
}

std::vector<float> BytesSize::image() const {
  std::vector<float> values = numbers(shape[1] * shape[2] * shape[3], 1, op == Op::any ? 0 : 254);
  for (float& value : values) value = std::floor(std::abs(value));
  return values;
}

std::vector<float> numbers(int64_t count, uint32_t seed, float scale) {
  std::mt19937 engine(seed);  // The standard fixes its output, unlike that of the distributions.
  std::vector<float> values(static_cast<size_t>(count));
  for (float& value : values) value = (static_cast<float>(engine() >> 8) * 0x1p-23F - 1) * scale;
  return values;
}

std::vector<int64_t> labels(int64_t count, int64_t classes) {
  std::vector<int64_t> values(static_cast<size_t>(count));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int64_t>(i * 7) % classes;
  return values;
}

std::vector<int64_t> zipf_ids(int64_t count, int64_t height, uint32_t seed) {
  constexpr int64_t kPrime = 2'147'483'647;
  std::mt19937 engine(seed);
  std::vector<int64_t> ids(static_cast<size_t>(count));
  for (int64_t& id : ids) {
    const double rank =
        std::pow(static_cast<double>(height + 1), static_cast<double>(engine()) * 0x1p-32);
    id = static_cast<int64_t>(rank) * kPrime % height;
  }
  return ids;
}

double change(const std::vector<float>& before, const std::vector<float>& after) {
  double total = 0;
  for (size_t i = 0; i < before.size(); ++i) total += double{after[i] - before[i]} * before[i];
  return total;
}

std::vector<double> Descent::results() {
  is_checked = true;
  std::vector<double> losses(4);
  for (double& loss : losses) {
    step();
    loss = last_loss;
  }
  is_checked = false;
  return losses;
}

int run(const Library& library, int argc, char** argv, const std::vector<Entry>& own) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("library", library.name);
  std::vector<Entry> entries = entries_of(library);
  std::ranges::move(paired_entries_of(library), std::back_inserter(entries));
  entries.insert(entries.end(), own.begin(), own.end());
  std::vector<Library::Made> kept(
      entries.size());  // Google Benchmark calls each one several times.
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    benchmark::RegisterBenchmark(("check/" + entry.name).c_str(), [&](benchmark::State& state) {
      check(state, entry);
    })->Iterations(1);
    auto* timed = benchmark::RegisterBenchmark(
        ("time/" + entry.name).c_str(),
        [&, i](benchmark::State& state) { time(state, library, entry, kept[i]); });
    timed->Arg(1)->Arg(2)->Unit(benchmark::kMicrosecond)->UseRealTime();
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}

}  // namespace bench
