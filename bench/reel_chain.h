#pragma once

#include "reel_models.h"

namespace in_reel {

class Chain : public bench::Workload {
 public:
  explicit Chain(bench::ChainSize size)
      : links_(size.links),
        x_(filled({size.width}, 1)),
        w_(parameter(Tensor::ones({size.width}))) {}

  void step() override {
    w_.clear_grad();
    Variable y = x_;
    for (int link = 0; link < links_; ++link) y = tanh(y * w_);
    sum(y).backward();
  }

  std::vector<double> results() override {
    step();
    return w_.grad().value().to_vector<double>();
  }

 private:
  int links_;
  Variable x_, w_;
};

}  // namespace in_reel
