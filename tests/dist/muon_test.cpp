#include "dist/on_ranks.h"

namespace reel::test {
namespace {

TEST(MuonWithAdamW, OnServersFollowsOneProcess) {
  const auto start = [] {
    seed(1);
    Variables params;
    for (const Shape& shape : {Shape{6, 4}, Shape{4}, Shape{5, 3}})
      params.push_back(parameter(Tensor::randn(shape, DType::f64)));
    params[2].attributes().is_embedding = true;
    return params;
  };
  const auto train = [](optim::Optimizer& optimizer, const Variables& params) {
    for (int step = 0; step < 3; ++step)
      optimizer.minimize(sum(sin(params[0] + params[1])) + sum(cos(params[2])));
  };
  const optim::Options options{.lr = 0.1, .clip = optim::ClipByGlobalNorm{1}};
  const optim::MuonRules rules{.muon = {.full_precision = true}};
  const Variables expected = start();
  optim::Optimizer alone = optim::muon_with_adamw(expected, options, rules);
  train(alone, expected);

  for (const Mode& mode : server_modes()) {
    const Variables params = start();
    run_with(dist::muon_with_adamw(ranks(), params, options, rules, mode.servers()),
             [&](optim::Optimizer& optimizer, const dist::Communicator& /*trainers*/) {
               train(optimizer, params);
               for (size_t i = 0; i < params.size(); ++i)
                 EXPECT_TRUE(near(params[i], values_of(expected[i]), 0, 1e-12)) << mode.name;
             });
  }
}

}  // namespace
}  // namespace reel::test
