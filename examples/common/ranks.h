#pragma once

#include <reel/io/data_loader.h>
#include <reel/nn/module.h>
#include <reel/optim/optimizer.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "command_line.h"

/// An example's run on one process or on several, with the flags --ranks, --parallel and --timeout.
/// All that the examples use of reel::dist is here, so that they also build without MPI.
class Ranks {
 public:
  using Rule = std::variant<reel::optim::Adam, reel::optim::Adagrad, reel::optim::Momentum,
                            reel::optim::RowwiseAdagrad>;
  struct Group {
    std::vector<reel::Variable> parameters;
    Rule rule;
    reel::optim::Options options;
  };

  /// Some of data, sharded, servers and dgc. The first is the default.
  Ranks(CommandLine& line, const std::vector<std::string>& modes);
  ~Ranks();

  /// Once the flags are read. With --ranks, it runs the program again under mpiexec and does not
  /// return. Only the first rank prints from then on. Returns this rank's device: each takes the
  /// next GPU.
  reel::Device start(char** argv, reel::Device device);

  bool are_several() const { return job_ != nullptr; }
  bool compress() const { return are_several() && mode_ == "dgc"; }
  /// Among the ranks that train.
  reel::io::Shard shard() const { return shard_; }

  /// A table of normal numbers that lives on the servers.
  static reel::Variable table(int64_t height, int64_t width, double stddev,
                              reel::DType dtype = reel::DType::f32);
  /// On a rank that only serves, it does so and then returns nothing.
  std::optional<reel::optim::Optimizer> optimizer(const reel::nn::Module& model, const Rule& rule,
                                                  const reel::optim::Options& options) {
    return optimizer(model, {{model.parameters(), rule, options}});
  }
  /// Likewise, for the model's parameters in one group or more.
  std::optional<reel::optim::Optimizer> optimizer(const reel::nn::Module& model,
                                                  const std::vector<Group>& groups);

  /// Of each number, over the ranks that train.
  void take_mean(std::span<double> numbers) const;
  double sum(double number) const;
  int64_t bytes_sent() const;
  void list_state(reel::State& state) const;

 private:
  struct Job;

  const CommandLine& line_;
  int count_ = 1, servers_ = 1;
  double timeout_ = 1800;
  std::string mode_;
  reel::io::Shard shard_;
  std::unique_ptr<Job> job_;
};
