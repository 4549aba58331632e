#pragma once

// Tables and optimizers in Reel. torch_updates.py is the twin.

#include <cmath>

#include "reel_models.h"

namespace in_reel {

/// The norm of all the changes together, and their product with the gradients that caused them.
inline std::vector<double> summary_of_moves(const std::vector<Variable>& before,
                                            const std::vector<Variable>& after,
                                            const std::vector<Variable>& gradients) {
  double squares = 0;
  double product = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    const Variable move = cast(after[i] - before[i], DType::f64);
    squares += sum(move * move).item();
    product += sum(move * cast(gradients[i], DType::f64)).item();
  }
  return {std::sqrt(squares), product};
}

/// Sums of bags of Zipf ids in several tables; backward from given gradients; an update.
template <class UpdateRule>
class Tables : public bench::Workload {
 public:
  Tables()
      : tables_(drawn_tables()),
        optimizer_(tables_, UpdateRule{.epsilon = bench::kAdagradEpsilon},
                   {.lr = bench::kLearningRate, .sparse = optim::SparseUpdate::lazy}) {
    for (int i = 0; i < kTables; ++i) seeds_.emplace_back(filled({kBags, kWidth}, kTables + i));
    for (int i = 0; i < kTables * kBatches; ++i)
      ids_.push_back(Tensor::from(bench::zipf_ids(kBags * kLength, kHeight, i), {kBags, kLength}));
  }

  void step() override {
    backward(pooled(next_++ % kBatches), seeds_);
    optimizer_.step();
    optimizer_.clear_grad();
  }

  std::vector<double> results() override {
    const std::vector<Variable> before = pooled(0);
    for (int i = 0; i < 3; ++i) step();
    std::vector<double> all = summary_of_moves(before, pooled(0), seeds_);
    all.push_back(norm(cast(concat(before, 1), DType::f64)).item());
    return all;
  }

 private:
  static constexpr int kTables = 8;
  static constexpr int64_t kHeight = 500'000, kWidth = 64, kBags = 2048, kLength = 20;
  // Steps take turns among them, so that their rare rows are not in a cache.
  static constexpr int kBatches = 16;
  // A table starts as repeats of this many rows, since drawing all would take seconds.
  static constexpr int64_t kDrawnRows = 625;

  static std::vector<Variable> drawn_tables() {
    std::vector<Variable> tables;
    for (int i = 0; i < kTables; ++i) {
      const Tensor values = Tensor::empty({kHeight, kWidth});
      values.reshape({-1, kDrawnRows, kWidth}).copy_from(filled({kDrawnRows, kWidth}, i, 0.125));
      tables.push_back(parameter(values));
    }
    return tables;
  }

  std::vector<Variable> pooled(size_t batch) const {
    std::vector<Variable> sums(kTables);
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = embedding_bag(tables_[i], ids_[batch * kTables + i],
                              {.mode = BagMode::sum, .sparse = true});
    }
    return sums;
  }

  std::vector<Variable> tables_;
  optim::Optimizer optimizer_;
  std::vector<Variable> seeds_;
  std::vector<Tensor> ids_;
  size_t next_ = 0;
};

/// A step on the matrices of ten Llama blocks, 32 million numbers, whose gradients are there.
template <class UpdateRule>
class MatrixStep : public bench::Workload {
 public:
  MatrixStep()
      : matrices_(drawn_matrices()),
        optimizer_(matrices_, UpdateRule{}, {.lr = bench::kLearningRate}) {}

  void step() override { optimizer_.step(); }

  std::vector<double> results() override {
    std::vector<Variable> before;
    std::vector<Variable> gradients;
    for (const Variable& matrix : matrices_) {
      before.emplace_back(matrix.value().clone());
      gradients.push_back(matrix.grad());
    }
    for (int i = 0; i < 2; ++i) step();
    return summary_of_moves(before, matrices_, gradients);
  }

 private:
  static std::vector<Variable> drawn_matrices() {
    std::vector<Variable> matrices;
    const bench::Parameters all = bench::LlamaSize{.layers = 10}.parameters();
    for (const std::vector<int64_t>& sizes : all.shapes) {
      if (sizes.size() != 2) continue;
      const auto seed = static_cast<uint32_t>(2 * matrices.size());
      matrices.push_back(parameter(filled(Shape(sizes), seed, 0.03125)));
      matrices.back().set_grad(filled(Shape(sizes), seed + 1));
    }
    return matrices;
  }

  std::vector<Variable> matrices_;
  optim::Optimizer optimizer_;
};

}  // namespace in_reel
