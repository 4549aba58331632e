// Each rule's share of the memory bandwidth, the memory that stepping inside backward saves, and
// what each kind of sparse update costs.

#include <benchmark/benchmark.h>
#include <reel/reel.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "gpu.h"
#include "workloads.h"

namespace {

using namespace reel;
using namespace optim;

constexpr int kRounds = 21;
constexpr int64_t kRowWidth = 64;  // It matters to RowwiseAdagrad alone.

// It is not one of the library's, so it is compiled here as a user's rule would be.
struct UsersAdam : Adam {};

double seconds_for(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// Of each parameter. A GPU's are larger, so that a step outlasts its launch by far.
int64_t large_elements() { return bench::kOptimLarge.elements * (bench::is_on_gpu() ? 4 : 1); }

void time_steps_on_gpu(benchmark::State& state, Optimizer optimizer, double bytes_per_element) {
  const auto training = optimizer.training();
  optimizer.step();
  bench::time_on_gpu(
      state, [&] { optimizer.step(); },
      bytes_per_element * bench::kOptimLarge.tensors * large_elements());
  state.counters["bytes_each"] = bytes_per_element;
}

// Each step is followed by the memory stream, so that both see the machine in the same state.
void time_steps(benchmark::State& state, Optimizer optimizer, double bytes_per_element) {
  set_num_threads(static_cast<int>(state.range(0)));
  const double bytes = bytes_per_element * bench::kOptimLarge.tensors * bench::kOptimLarge.elements;
  const Tensor a = Tensor::ones({bench::kPeakStreamElements});
  const Tensor b = Tensor::ones({bench::kPeakStreamElements});
  const auto training = optimizer.training();
  optimizer.step();
  std::vector<double> rates;
  std::vector<double> shares;
  for ([[maybe_unused]] const auto round : state) {
    const double seconds = seconds_for([&] { optimizer.step(); });
    const double bandwidth = bench::kPeakStreamBytes / seconds_for([&] { dense_add_into(a, b); });
    state.SetIterationTime(seconds);
    rates.push_back(bytes / seconds);
    shares.push_back(bytes / seconds / bandwidth);
  }
  state.counters = {{"bytes_each", bytes_per_element},
                    {"GB/s", median(rates) / 1e9},
                    {"share_%", 100 * median(shares)}};
}

std::vector<Variable> large_parameters(DType dtype) {
  const Tensor value = Tensor::randn({large_elements() / kRowWidth, kRowWidth}, dtype);
  const Tensor gradient = Tensor::randn(value.shape(), dtype);
  std::vector<Variable> params(bench::kOptimLarge.tensors);
  for (Variable& param : params) {
    param = parameter(value.clone());
    param.set_grad(gradient.clone());
  }
  return params;
}

// The bytes that a step must move: the gradient is read, and the parameter and each slot are read
// and written. A rule that takes norms first reads those that its terms need.
template <class UpdateRule>
void add_rule(const std::string& name, const UpdateRule& rule, double bytes_per_element,
              DType dtype = DType::f32, const Options& options = {}) {
  const auto time = bench::is_on_gpu() ? time_steps_on_gpu : time_steps;
  auto* added =
      benchmark::RegisterBenchmark(("rule/" + name).c_str(), [=](benchmark::State& state) {
        time(state, Optimizer(large_parameters(dtype), rule, options), bytes_per_element);
      });
  if (!bench::is_on_gpu()) added->ArgName("threads")->Arg(2)->Arg(1);
  added->Iterations(kRounds)->UseManualTime()->Unit(benchmark::kMillisecond);
}

template <class UpdateRule>
void train_deep_mlp(benchmark::State& state, UpdateRule rule, bool is_inside) {
  constexpr int64_t kWidth = 1024;
  set_num_threads(2);
  nn::Sequential model;
  for (int layer = 0; layer < 16; ++layer) {
    model.append(nn::Linear(kWidth, kWidth));
    model.append(nn::Tanh());
  }
  const Tensor x = Tensor::randn({32, kWidth});
  Optimizer optimizer(model.parameters(), rule);
  std::optional<StepInBackward> inside;
  if (is_inside) inside.emplace(optimizer);
  const auto step = [&] {
    const Variable loss = mse_loss(model(x), x);
    is_inside ? loss.backward() : static_cast<void>(optimizer.minimize(loss));
  };
  step();
  reset_peak_memory(x.device());
  if (bench::is_on_gpu()) {
    step();
  } else {
    for ([[maybe_unused]] const auto round : state) step();
  }
  state.counters["peak_MiB"] = static_cast<double>(memory_stats(x.device()).peak_bytes) / (1 << 20);
  if (bench::is_on_gpu()) bench::time_on_gpu(state, step);  // Its copy must not count in the peak.
}

template <class UpdateRule>
void add_memory(UpdateRule rule) {
  for (const bool is_inside : {false, true}) {
    const std::string name =
        std::string("memory/") + UpdateRule::name + (is_inside ? "/inside" : "/after");
    bench::use_device_clock(
        benchmark::RegisterBenchmark(name.c_str(), train_deep_mlp<UpdateRule>, rule, is_inside))
        ->Iterations(kRounds)
        ->Unit(benchmark::kMillisecond);
  }
}

// Lookups in a table, backward and a step with L2 decay, which it times.
class SparseTraining {
 public:
  template <class UpdateRule>
  SparseTraining(const UpdateRule& rule, SparseUpdate mode, const bench::SparseSize& size)
      : table_(parameter(Tensor::ones({size.height, size.width}))),
        optimizer_({table_}, rule,
                   {.lr = bench::kLearningRate, .regularizer = L2Decay{1e-4}, .sparse = mode}),
        seeds_(size.lookups, Tensor::randn({size.ids, size.width})) {
    for (int i = 0; i < size.lookups * size.batches; ++i)
      ids_.push_back(Tensor::from(bench::zipf_ids(size.ids, size.height, i), {size.ids}));
  }

  // The mean of that many steps, and of the optimizer's part in them.
  void time_steps(int count) {
    double in_optimizer = 0;
    const double in_all = seconds_for([&] {
      for (int i = 0; i < count; ++i) {
        look_up_and_run_backward();
        in_optimizer += seconds_for([&] { optimizer_.step(); });
        optimizer_.clear_grad();
      }
    });
    steps_.push_back(in_all / count);
    updates_.push_back(in_optimizer / count);
  }
  double step_seconds() const { return median(steps_); }
  double update_seconds() const { return median(updates_); }
  double seconds_to_read_all() const {
    return seconds_for([&] { benchmark::DoNotOptimize(table_.value().raw_data()); });
  }

 private:
  void look_up_and_run_backward() {
    std::vector<Variable> rows(seeds_.size());
    for (Variable& each : rows)
      each = embedding(table_, ids_[next_++ % ids_.size()], {.sparse = true});
    backward(rows, seeds_);
  }

  Variable table_;
  Optimizer optimizer_;
  std::vector<Variable> seeds_;
  std::vector<Tensor> ids_;
  size_t next_ = 0;
  std::vector<double> steps_, updates_;
};

// The three take turns, so that all see the machine in the same state.
template <class UpdateRule>
void compare_sparse_updates(benchmark::State& state) {
  set_num_threads(static_cast<int>(state.range(0)));
  const bench::SparseSize size{.lookups = static_cast<int>(state.range(1)), .ids = state.range(2)};
  SparseTraining catching_up(UpdateRule{}, SparseUpdate::catch_up, size);
  SparseTraining lazy(UpdateRule{}, SparseUpdate::lazy, size);
  SparseTraining exact(UpdateRule{}, SparseUpdate::exact, size);
  for ([[maybe_unused]] const auto round : state) {
    catching_up.time_steps(size.batches);
    lazy.time_steps(size.batches);
    exact.time_steps(1);
    state.SetIterationTime(catching_up.step_seconds());
  }
  state.counters = {{"lazy_ms", 1e3 * lazy.step_seconds()},
                    {"catch_up/lazy", catching_up.step_seconds() / lazy.step_seconds()},
                    {"exact/lazy", exact.step_seconds() / lazy.step_seconds()},
                    {"update:lazy_ms", 1e3 * lazy.update_seconds()},
                    {"update:catch_up/lazy", catching_up.update_seconds() / lazy.update_seconds()},
                    {"update:exact/lazy", exact.update_seconds() / lazy.update_seconds()},
                    {"read_all_ms", 1e3 * catching_up.seconds_to_read_all()}};
}

template <class UpdateRule>
void add_sparse_updates() {
  if (bench::is_on_gpu()) return;  // There, catch_up is exact.
  const bench::SparseSize usual;
  benchmark::RegisterBenchmark((std::string("sparse/") + UpdateRule::name).c_str(),
                               compare_sparse_updates<UpdateRule>)
      ->ArgNames({"threads", "lookups", "ids"})
      ->Args({2, usual.lookups, usual.ids})
      ->Args({1, usual.lookups, usual.ids})
      ->Args({1, 1, 256})
      ->Iterations(kRounds)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

int run_all(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  add_rule("SGD", SGD{}, 12);
  add_rule("Momentum", Momentum{}, 20);
  add_rule("LarsMomentum", LarsMomentum{}, 8 + 20);
  add_rule("Adagrad", Adagrad{}, 20);
  add_rule("RowwiseAdagrad", RowwiseAdagrad{}, 12 + 8.0 / kRowWidth);
  add_rule("DecayedAdagrad", DecayedAdagrad{}, 20);
  add_rule("Adadelta", Adadelta{}, 28);
  add_rule("RMSProp", RMSProp{}, 20);
  add_rule("Adam", Adam{}, 28);
  add_rule("AdamW", AdamW{}, 28);
  add_rule("Adam8bit", Adam8bit{}, 12 + 2 * 2.0625);
  add_rule("ScheduleFreeAdamW", ScheduleFreeAdamW{}, 28);
  add_rule("Adamax", Adamax{}, 28);
  add_rule("Ftrl", Ftrl{}, 28);
  add_rule("Lamb", Lamb{}, 16 + 28);
  add_rule("Adam_by_a_user", UsersAdam{}, 28);
  add_rule("Adam_f16", Adam{}, 30, DType::f16);
  add_rule("Adam_bf16", Adam{}, 30, DType::bf16);
  add_rule("Adam_bf16_stochastic", Adam{}, 22, DType::bf16, {.rounding = StochasticRounding{0}});
  add_memory(SGD{});
  add_memory(Adam{});
  add_sparse_updates<SGD>();
  add_sparse_updates<Momentum>();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return bench::run_on_device(argc, argv, run_all); }
