#include <atomic>
#include <thread>

#include "support/support.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

io::DataLoader noisy_loader(int64_t prefetch) {
  const auto add_noise = [](io::Batch batch, Generator& generator) {
    batch.inputs = (batch.inputs + generator.rand(batch.inputs.shape())).value();
    return batch;
  };
  return {
      iota({11}), {}, {.batch_size = 2, .seed = 0, .prefetch = prefetch, .transform = add_noise}};
}

std::vector<Values> batches_until(io::DataLoader& loader, int64_t epoch) {
  std::vector<Values> seen;
  while (loader.epoch() < epoch) {
    for (const io::Batch& batch : loader) seen.push_back(values_of(batch.inputs));
  }
  return seen;
}

class Prefetch : public WithFiles {};

TEST_F(Prefetch, ChangesNoBatchAndResumesExactly) {
  io::DataLoader plain = noisy_loader(0);
  const std::vector<Values> expected = batches_until(plain, 2);
  ASSERT_EQ(expected.size(), 12);
  io::DataLoader ahead = noisy_loader(3);
  {
    auto batch = ahead.begin();
    ++batch;
    EXPECT_EQ(values_of((*batch).inputs), expected[1]);
    EXPECT_EQ(values_of((*batch).inputs), expected[1]);
    io::Checkpoint().add("loader", ahead).save(folder() + "/loader");
  }
  io::DataLoader resumed = noisy_loader(1);
  io::Checkpoint().add("loader", resumed).load(folder() + "/loader");
  EXPECT_EQ(batches_until(resumed, 2), std::vector(expected.begin() + 2, expected.end()));
}

TEST_F(Prefetch, GivesATransformItsGeneratorInPlaceOfTheSharedStream) {
  const auto add_noise = [](io::Batch batch, Generator& /*generator*/) {
    batch.inputs = (batch.inputs + Tensor::rand(batch.inputs.shape())).value();
    return batch;
  };
  io::DataLoader implied(iota({11}), {},
                         {.batch_size = 2, .seed = 0, .prefetch = 2, .transform = add_noise});
  io::DataLoader given = noisy_loader(0);
  EXPECT_EQ(batches_until(implied, 2), batches_until(given, 2));
}

TEST_F(Prefetch, KeepsATransformsStateAcrossEpochs) {
  const auto count = [calls = 0](const io::Batch& /*batch*/, Generator& /*generator*/) mutable {
    return io::Batch{Tensor::full({}, ++calls), {}};
  };
  io::DataLoader loader(iota({1}), {}, {.prefetch = 1, .transform = count});
  EXPECT_EQ(batches_until(loader, 2), (std::vector<Values>{{1}, {2}}));
}

TEST_F(Prefetch, RunsAheadOnAnotherThreadAndThrowsAtTheBatchThatFailed) {
  std::atomic<int> made = 0;
  const auto transform = [&, loop = std::this_thread::get_id()](io::Batch batch,
                                                                Generator& /*generator*/) {
    EXPECT_NE(std::this_thread::get_id(), loop);
    if (++made == 3) throw Error("unreadable");
    return batch;
  };
  io::DataLoader loader(iota({9}), {}, {.batch_size = 1, .prefetch = 4, .transform = transform});
  auto batch = loader.begin();
  while (made < 4) std::this_thread::yield();
  EXPECT_EQ(made, 4);
  EXPECT_NO_THROW(*++batch);
  EXPECT_ERROR(*++batch, "unreadable");
  EXPECT_ERROR(io::DataLoader(iota({1}), {}, {.prefetch = -1}), "prefetch is -1");
}

}  // namespace
}  // namespace reel::test
