#include "reel_fused.h"

#include <chrono>

#include "by_hand.h"
#include "reel_models.h"

namespace in_reel {
namespace {

constexpr auto kChain = [](auto y, const auto& w) {
  for (int link = 0; link < 6; ++link) y = tanh(y * w);
  return y;
};

constexpr auto kSwiglu = [](const auto& a, const auto& b) { return silu(a) * b; };

constexpr auto kRope = [](const auto& x, const auto& cosine, const auto& sine) {
  const auto half = chunk(x, 2, -1);
  return std::vector{half[0] * cosine - half[1] * sine, half[0] * sine + half[1] * cosine};
};

constexpr auto kCell = [](const auto& sums, const auto& c) {
  const auto gate = chunk(sums, 4, -1);
  const auto next = sigmoid(gate[1]) * c + sigmoid(gate[0]) * tanh(gate[2]);
  return std::pair(sigmoid(gate[3]) * tanh(next), next);
};

// A function of parameters, forward and then backward from a given gradient.
class BothWays : public bench::Workload {
 public:
  BothWays(DifferentiableFunction function, const Shape& shape, int inputs)
      : function_(std::move(function)) {
    for (int i = 0; i < inputs; ++i) inputs_.push_back(parameter(filled(shape, i + 1)));
    const NoGrad no_grad;
    if (const Shape of_result = function_(inputs_).shape(); of_result.rank() > 0)
      seeds_.emplace_back(filled(of_result, 0));
  }

  void step() override {
    for (Variable& input : inputs_) input.clear_grad();
    backward({function_(inputs_)}, seeds_);
  }

  std::vector<double> results() override {
    step();
    std::vector<double> all{norm(function_(inputs_)).item()};
    for (const Variable& input : inputs_) {
      all.push_back(
          bench::change(input.value().to_vector<float>(), input.grad().value().to_vector<float>()));
    }
    return all;
  }

 private:
  DifferentiableFunction function_;
  std::vector<Variable> inputs_, seeds_;
};

bench::Library::Made large_chain(const auto& chain) {
  const Shape shape{1 << 21};
  return std::make_unique<BothWays>(
      [chain, x = Variable(filled(shape, 0))](const auto& w) { return sum(chain(x, w[0])); }, shape,
      1);
}

bench::Library::Made swiglu(const auto& unit) {
  const bench::LlamaSize size{};
  return std::make_unique<BothWays>([unit](const auto& x) { return unit(x[0], x[1]); },
                                    Shape{size.batch, size.length, size.hidden}, 2);
}

// `prepare(cosines, sines)` returns the function.
bench::Library::Made rope(const auto& prepare) {
  const bench::LlamaSize size{};
  const int64_t width = size.width / size.heads;
  const auto table = [&](bool are_sines) {
    const Tensor both = Tensor::from(size.rotations(are_sines), {size.length, width});
    return both.slice(1, width / 2, width).clone();
  };
  return std::make_unique<BothWays>(prepare(table(false), table(true)),
                                    Shape{size.batch, size.length, size.heads, width}, 1);
}

bench::Library::Made rope_in(const auto& formula) {
  return rope([&](const Variable& cosines, const Variable& sines) {
    return [formula, cosine = unsqueeze(cosines, 1), sine = unsqueeze(sines, 1)](const auto& x) {
      return concat(formula(x[0], cosine, sine), -1);
    };
  });
}

bench::Library::Made rope_by_hand() {
  return rope([](const Tensor& cosines, const Tensor& sines) {
    return [=](const auto& x) { return by_hand::rope(x[0], cosines, sines); };
  });
}

// The lstm workload, with a cell of one's own.
template <class Cell>
class OwnCell : public Training {
 public:
  explicit OwnCell(Cell cell, const bench::LstmSize& size = {})
      : Training(size.parameters(), optim::SGD{}),
        cell_(cell),
        zeros_(Tensor::zeros({1, size.width})) {
    for (int i = 0; i < size.steps; ++i) inputs_.emplace_back(filled({1, size.width}, i));
  }

 private:
  Variable loss() override {
    Variable h = zeros_;
    Variable c = zeros_;
    for (const Variable& x : inputs_)
      std::tie(h, c) = cell_(linear(x, params[0], params[2]) + linear(h, params[1]), c);
    return sum(h);
  }

  Cell cell_;
  Variable zeros_;
  std::vector<Variable> inputs_;
};

template <class Cell>
bench::Library::Made own_cell(Cell cell) {
  return std::make_unique<OwnCell<Cell>>(cell);
}

// Its result is the seconds that a step takes. In a new process, no op has run before it.
class FirstCall : public bench::Workload {
 public:
  void step() override { backward({fuse(kCell)(sums_, c_).first}, {c_}); }
  std::vector<double> results() override {
    const auto start = std::chrono::steady_clock::now();
    step();
    return {std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
  }

 private:
  Variable sums_ = parameter(filled({1, 256}, 1));
  Variable c_ = filled({1, 64}, 2);
};

// Its result is the most bytes that a step of the other holds at once, beyond its inputs.
class PeakOf : public bench::Workload {
 public:
  explicit PeakOf(bench::Library::Made other) : other_(std::move(other)) {}
  void step() override { other_->step(); }
  std::vector<double> results() override {
    reset_peak_memory();
    const size_t before = memory_stats().in_use_bytes;
    step();
    return {static_cast<double>(memory_stats().peak_bytes - before)};
  }

 private:
  bench::Library::Made other_;
};

}  // namespace

std::vector<bench::Entry> fused_workloads() {
  return {
      {"chain_large", [] { return large_chain(fuse(kChain)); }},
      {"chain_large_unfused", [] { return large_chain(kChain); }},
      {"chain_large_peak", [] { return std::make_unique<PeakOf>(large_chain(fuse(kChain))); }},
      {"chain_large_unfused_peak", [] { return std::make_unique<PeakOf>(large_chain(kChain)); }},
      {"own_cell", [] { return own_cell(fuse(kCell)); }},
      {"own_cell_unfused", [] { return own_cell(kCell); }},
      {"swiglu", [] { return swiglu(fuse(kSwiglu)); }},
      {"swiglu_unfused", [] { return swiglu(kSwiglu); }},
      {"swiglu_by_hand", [] { return swiglu(&by_hand::swiglu); }},
      {"rope", [] { return rope_in(fuse(kRope)); }},
      {"rope_unfused", [] { return rope_in(kRope); }},
      {"rope_by_hand", rope_by_hand},
      {"first_call", [] { return std::make_unique<FirstCall>(); }}};
}

}  // namespace in_reel
