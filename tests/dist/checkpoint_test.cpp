#include <reel/dist/from_mpi.h>

#include "dist/on_ranks.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

using dist::Communicator;
using optim::Optimizer;

// Each rank has a folder of its own, as on machines that share no disk.
class SharedCheckpoint : public WithFiles {
 protected:
  std::string path() const { return folder() + "/run"; }

  // A lookup in the first; all others get a gradient that depends on the step.
  static Variables make_model(bool is_distributed) {
    Variables params{parameter(iota({7, 2}), "table"), parameter(iota({5, 3}), "weight"),
                     parameter(tensor({1}, Shape{}), "scalar"),
                     parameter(iota({6}, DType::bf16), "half"), parameter(iota({3}), "unused")};
    params[0].attributes().is_distributed = is_distributed;
    return params;
  }
  static void train(Optimizer& optimizer, const Variables& params, int steps) {
    for (int i = 0; i < steps; ++i) {
      const int64_t step = optimizer.applied_steps();
      const Variable rows = embedding(params[0], ids({step % 7, 6}), {.sparse = true});
      optimizer.minimize(
          (sum(rows * rows) + sum(params[1]) * params[2] + cast(sum(params[3]), DType::f32)) *
          (1 << step));
    }
  }
  static void expect_near(const Variables& params, const Variables& expected) {
    EXPECT_TRUE(near(embedding(params[0], arange(7)), values_of(expected[0])));
    for (size_t i = 1; i < params.size(); ++i)
      EXPECT_TRUE(near(params[i], values_of(expected[i]))) << i;
  }
};

TEST_F(SharedCheckpoint, MovesBetweenAnyModesAndOneProcess) {
  const optim::Options options{.lr = [](int64_t n) { return 0.5 / static_cast<double>(n + 1); }};
  const Variables unbroken = make_model(false);
  Optimizer reference(unbroken, optim::Adam{}, options);
  train(reference, unbroken, 4);

  for (const Mode& saver : all_modes()) {
    const Variables first = make_model(saver.has_servers);
    run_in(saver, first, optim::Adam{}, options,
           [&](Optimizer& optimizer, const Communicator& trainers) {
             train(optimizer, first, 2);
             io::Checkpoint()
                 .add("model", first)
                 .add("optimizer", optimizer)
                 .add("ranks", trainers)
                 .save(path());
           });
    EXPECT_EQ(std::filesystem::exists(path()), own_rank() == 0);
    for (const Mode& loader : all_modes()) {
      const Variables second = make_model(loader.has_servers);
      run_in(loader, second, optim::Adam{}, options,
             [&](Optimizer& optimizer, const Communicator& trainers) {
               train(optimizer, second, 1);
               optimizer.minimize(sum(second[4]));
               io::Checkpoint()
                   .add("model", second)
                   .add("optimizer", optimizer)
                   .add("ranks", trainers)
                   .load(path());
               train(optimizer, second, 2);
               expect_near(second, unbroken);
               EXPECT_TRUE(near(optimizer.slot(second[4], "moment1"), {0, 0, 0}));
               EXPECT_TRUE(near(optimizer.slot(second[3], "master"),
                                values_of(reference.slot(unbroken[3], "master"))));
             });
    }
    if (own_rank() != 0) continue;
    const Variables alone = make_model(false);
    Optimizer optimizer(alone, optim::Adam{}, options);
    io::Checkpoint().add("model", alone).add("optimizer", optimizer).load(path());
    train(optimizer, alone, 2);
    expect_near(alone, unbroken);
  }
}

TEST_F(SharedCheckpoint, LoadsOnAnotherNumberOfRanks) {
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, is_last_rank() ? 1 : 0, 0, &part);
  const Communicator fewer = dist::from_mpi(part);
  MPI_Comm_free(&part);
  if (!is_last_rank() && current_device().is_cpu()) {
    const Variables params{param({1})};
    dist::ShardedOptimizer optimizer(fewer, params, optim::Adam{}, {.lr = 0.1});
    optimizer.minimize(sum(params[0]));
    io::Checkpoint().add("model", params).add("optimizer", optimizer).save(path());
  }
  SKIP_ON_A_GPU();
  const Variables params{param({7})};
  dist::ShardedOptimizer optimizer(ranks(), params, optim::Adam{}, {.lr = 0.1});
  io::Checkpoint().add("model", params).add("optimizer", optimizer).load(path());
  optimizer.minimize(-sum(params[0]));
  EXPECT_TRUE(near(params[0], {0.905263}));
}

TEST_F(SharedCheckpoint, ATableGoesThroughInPieces) {
  SKIP_ON_A_GPU();
  constexpr int64_t kHeight = 100'003;  // 98 MiB in all.
  const Tensor some = ids({0, 1, 16'383, 16'384, 16'385, kHeight - 1});
  const auto make = [](double std) {
    return dist::table(kHeight, 256, {.stddev = std, .name = "table"});
  };
  Variable saved = make(0);
  dist::ShardedOptimizer optimizer(ranks(), {saved}, optim::SGD{}, {.lr = 1});
  optimizer.minimize(sum(embedding(saved, some) * iota({6, 256})));
  Variable loaded = make(0);
  const dist::ShardedOptimizer other(ranks(), {loaded}, optim::SGD{});
  reset_peak_memory();
  io::Checkpoint().add("a", saved).add("tied", saved).save(path());
  io::Checkpoint().add("a", loaded).add("tied", loaded).load(path());
  EXPECT_LT(memory_stats().peak_bytes - memory_stats().in_use_bytes, 40 << 20);
  EXPECT_TRUE(near(embedding(loaded, some), values_of(-iota({6, 256}))));
}

TEST_F(SharedCheckpoint, EachRankGetsItsOwnRandomStreamBack) {
  io::Checkpoint checkpoint;
  checkpoint.add("ranks", ranks());
  seed(own_rank());
  checkpoint.save(path());
  seed(99);
  checkpoint.load(path());
  EXPECT_TRUE(same_bits(Tensor::rand({4}), Generator(own_rank()).rand({4})));
}

TEST_F(SharedCheckpoint, DgcResumesExactlyAndOtherwiseKeepsWhatIsUnsent) {
  const auto run =
      [&](const Communicator& among, double sparsity,
          const std::function<void(const std::function<void(double)>&, io::Checkpoint&)>& body) {
        const Variables params{parameter(Tensor::zeros({20'000}), "w")};
        dist::DGCMomentum optimizer(among, params, {.momentum = 0.5, .sparsity = {sparsity}},
                                    {.lr = 1});
        io::Checkpoint checkpoint;
        checkpoint.add("model", params).add("optimizer", optimizer);
        body(
            [&](double scale) {
              optimizer.minimize(
                  sum(params[0] *
                      Generator(optimizer.applied_steps(), own_rank()).randn({20'000})) *
                  scale);
            },
            checkpoint);
        return params[0];
      };
  const Variable unbroken = run(ranks(), 0.9, [&](const auto& step, io::Checkpoint& checkpoint) {
    step(1);
    checkpoint.save(path());
    step(1);
  });
  const auto resume = [&](double scale) {
    return [=, this](const auto& step, io::Checkpoint& checkpoint) {
      checkpoint.load(path());
      step(scale);
    };
  };
  EXPECT_TRUE(same_bits(run(ranks(), 0.9, resume(1)), unbroken));
  const Variable flushed = run(ranks(), 0, resume(0));
  if (own_rank() != 0) return;
  EXPECT_TRUE(
      near(run(dist::from_mpi(MPI_COMM_SELF), 0, resume(0)), values_of(flushed), 1e-5, 1e-5));
}

TEST_F(SharedCheckpoint, DgcStaysCompressedWhateverTheNewRampUp) {
  for (const int64_t begin : {0, 10}) {
    const Variables params{parameter(Tensor::zeros({20'000}), "w")};
    dist::DGCMomentum optimizer(ranks(), params, {.rampup_begin_step = begin}, {.lr = 1});
    io::Checkpoint checkpoint;
    checkpoint.add("model", params).add("optimizer", optimizer);
    if (begin > 0) checkpoint.load(path());
    optimizer.minimize(sum(params[0] * Generator(own_rank()).randn({20'000})));
    checkpoint.save(path());
    EXPECT_TRUE(same_on_all(ranks(), params[0]));
  }
}

TEST_F(SharedCheckpoint, AFaultInOneRanksListReachesAll) {
  io::Checkpoint checkpoint;
  checkpoint.add("first", is_last_rank() ? Tensor() : iota({2})).add("ranks", ranks());
  EXPECT_ERROR(checkpoint.save(path()), "'first' is undefined");
  EXPECT_ERROR(checkpoint.load(path()), "Checkpoint");
  EXPECT_EQ(ranks().all_reduce(1.0), rank_count());
}

TEST_F(SharedCheckpoint, AFaultOfTheFileReachesAllAndChangesNothing) {
  for (const Mode& mode : all_modes()) {
    const Variables params = make_model(mode.has_servers);
    run_in(mode, params, optim::Adam{}, {},
           [&](Optimizer& optimizer, const Communicator& trainers) {
             io::Checkpoint checkpoint;
             checkpoint.add("model", params).add("optimizer", optimizer).add("ranks", trainers);
             train(optimizer, params, 1);
             EXPECT_ERROR(checkpoint.save(folder() + "/missing/run"), "missing/run");
             EXPECT_ERROR(checkpoint.load(folder() + "/nothing"), "nothing");
             checkpoint.save(path());
             train(optimizer, params, 1);
             const Values table = values_of(embedding(params[0], arange(7)));

             int more = 0;
             io::Checkpoint larger = checkpoint;
             if (trainers.rank() == trainers.size() - 1) larger.add("more", more);
             EXPECT_ERROR(larger.load(path()), "does not fit", "more");
             std::string bytes = read(path());
             if (own_rank() == 0) bytes[bytes.size() - 20] ^= 1;
             EXPECT_ERROR(checkpoint.load(write(bytes)), "damaged");
             EXPECT_EQ(optimizer.applied_steps(), 2);
             EXPECT_EQ(values_of(embedding(params[0], arange(7))), table);
           });
  }
}

}  // namespace
}  // namespace reel::test
