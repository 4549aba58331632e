#include <algorithm>
#include <iterator>

#include "support/with_files.h"

namespace reel::test {
namespace {

static_assert(std::input_iterator<io::DataLoader::Iterator>);

// Sample i has inputs [2 i, 2 i + 1] and target i.
io::DataLoader numbered(int64_t samples, const io::LoaderOptions& options) {
  return {iota({samples, 2}), iota({samples}, DType::i64), options};
}

Values epoch_order(io::DataLoader& loader) {
  Values order;
  for (const auto [inputs, targets] : loader) {
    EXPECT_TRUE(near(inputs.slice(1, 0, 1) / 2, values_of(targets), 0));
    for (const double target : values_of(targets)) order.push_back(target);
  }
  return order;
}

TEST(DataLoader, VisitsEachSampleOnceInANewOrderEachEpoch) {
  io::DataLoader loader = numbered(50, {.batch_size = 16});
  EXPECT_EQ(loader.size(), 4);
  Values first = epoch_order(loader);
  EXPECT_NE(first, epoch_order(loader));
  EXPECT_FALSE(std::is_sorted(first.begin(), first.end()));
  std::sort(first.begin(), first.end());
  EXPECT_EQ(first, values_of(iota({50})));
}

TEST(DataLoader, OrderDependsOnItsSeedAndEpochAlone) {
  io::DataLoader a = numbered(50, {.batch_size = 16, .seed = 1});
  io::DataLoader b = numbered(50, {.batch_size = 7, .seed = 1});
  io::DataLoader other = numbered(50, {.batch_size = 16, .seed = 2});
  const Values first = epoch_order(a);
  EXPECT_NE(first, epoch_order(other));
  b.begin();  // An epoch that is abandoned.
  seed(99);
  EXPECT_EQ(epoch_order(a), epoch_order(b));
}

TEST(DataLoader, HandlesRemaindersAndEmptySets) {
  io::DataLoader dropping = numbered(5, {.batch_size = 2, .shuffle = false, .drop_last = true});
  EXPECT_EQ(epoch_order(dropping), (Values{0, 1, 2, 3}));
  EXPECT_ERROR(numbered(5, {.batch_size = 6, .drop_last = true}), "6 for 5 samples", "drop_last");
  io::DataLoader whole = numbered(3, {.batch_size = INT64_MAX, .shuffle = false});
  EXPECT_EQ(epoch_order(whole), (Values{0, 1, 2}));
  io::DataLoader empty = numbered(0, {});
  EXPECT_TRUE(epoch_order(empty).empty());
}

TEST(DataLoader, BatchesAreCopiesAndTargetsAreOptional) {
  const Tensor data = iota({3});
  for (const auto [inputs, targets] : io::DataLoader(data, {}, {.shuffle = false})) {
    inputs.fill(9);
    EXPECT_FALSE(targets.defined());
  }
  EXPECT_TRUE(near(data, {0, 1, 2}));
}

TEST(DataLoader, ShardsGetEqualPartsOfEachBatch) {
  for (const int64_t prefetch : {0, 2}) {
    const auto shard = [&](int64_t samples, int rank) {
      return numbered(
          samples, {.batch_size = 6, .shuffle = false, .prefetch = prefetch, .shard = {rank, 3}});
    };
    io::DataLoader first = shard(11, 0);
    io::DataLoader last = shard(11, 2);
    EXPECT_EQ(epoch_order(first), (Values{0, 1, 6}));
    EXPECT_EQ(epoch_order(last), (Values{4, 5, 8}));
    EXPECT_EQ(last.size(), 2);
    io::DataLoader too_few_left = shard(8, 1);
    EXPECT_EQ(epoch_order(too_few_left), (Values{2, 3}));
    EXPECT_EQ(too_few_left.size(), 1);
  }
  EXPECT_ERROR(numbered(2, {.batch_size = 3, .shard = {0, 3}}), "3 shards have 2 samples");
  io::DataLoader whole = numbered(4, {.batch_size = 4, .seed = 3});
  io::DataLoader half = numbered(4, {.batch_size = 4, .seed = 3, .shard = {1, 2}});
  const Values order = epoch_order(whole);
  EXPECT_EQ(epoch_order(half), (Values{order[2], order[3]}));
  EXPECT_ERROR(numbered(3, {.batch_size = 4, .shard = {0, 3}}), "batch_size is 4", "multiple of 3");
  EXPECT_ERROR(numbered(3, {.shard = {2, 2}}), "shard is 2 of 2");
}

TEST(DataLoader, WithoutASeedFollowsTheProgramsAndEachNewOneDiffers) {
  for (const io::Shard shard : {io::Shard{}, io::Shard{1, 2}}) {
    const auto new_order = [&] {
      io::DataLoader loader = numbered(50, {.shard = shard});
      return epoch_order(loader);
    };
    seed(1);
    const Values first = new_order();
    EXPECT_NE(new_order(), first);
    seed(2);
    EXPECT_NE(new_order(), first);
    seed(1);
    EXPECT_EQ(new_order(), first);
  }
}

TEST(DataLoader, ShardsWithoutASeedAgreeWhateverIsDrawnBetweenThem) {
  seed(3);
  for (int epoch = 0; epoch < 2; ++epoch) {
    Values all;
    for (int rank = 0; rank < 2; ++rank) {
      Tensor::rand({5});
      io::DataLoader loader = numbered(50, {.batch_size = 10, .shard = {rank, 2}});
      for (const double sample : epoch_order(loader)) all.push_back(sample);
    }
    std::sort(all.begin(), all.end());
    EXPECT_EQ(all, values_of(iota({50})));
  }
}

TEST(DataLoader, TellsAnIteratorThatIsKeptFromALoop) {
  io::DataLoader loader = numbered(8, {.batch_size = 2});
  auto kept = loader.begin();
  ASSERT_FALSE(kept == io::DataLoader::end());
  kept = loader.begin();
  EXPECT_EQ(loader.epoch(), 1);
  ASSERT_FALSE(kept == io::DataLoader::end());
  int passes = 0;
  for (; loader.epoch() < 4 && passes < 9; ++passes) epoch_order(loader);
  EXPECT_EQ(passes, 3);
  EXPECT_ERROR(++kept, "second DataLoader");
}

using ResumedLoader = WithFiles;

TEST_F(ResumedLoader, IsNotMovedByAPassInsideItsLoop) {
  const std::string path = write("");
  const auto run = [&](bool resumes) {
    io::DataLoader loader = numbered(8, {.batch_size = 2});  // Each draws another seed.
    io::Checkpoint checkpoint;
    checkpoint.add("loader", loader);
    if (resumes) checkpoint.load(path);
    std::vector<Values> steps;
    while (loader.epoch() < 3) {
      for (const io::Batch& batch : loader) {
        Values seen = epoch_order(loader);
        EXPECT_EQ(seen.size(), 8);
        for (const double target : values_of(batch.targets)) seen.push_back(target);
        steps.push_back(seen);
        if (!resumes && steps.size() == 5) checkpoint.save(path);
      }
    }
    return steps;
  };
  const std::vector<Values> unbroken = run(false);
  ASSERT_EQ(unbroken.size(), 12);
  EXPECT_EQ(run(true), std::vector(unbroken.begin() + 5, unbroken.end()));
}

TEST_F(ResumedLoader, ThatIsShardedAndNewEachEpochGetsTheOrdersOfAnUnbrokenRun) {
  const std::string path = write("");
  const auto new_order = [] {
    io::DataLoader loader = numbered(50, {.shard = {1, 2}});
    return epoch_order(loader);
  };
  seed(4);
  new_order();
  io::Checkpoint().save(path);
  const Values second = new_order();
  seed(4);
  io::Checkpoint().load(path);
  EXPECT_EQ(new_order(), second);
  seed(0);
}

TEST_F(ResumedLoader, TakesAFileWithoutASeedToHaveHadZero) {
  const std::string path = write("");
  io::DataLoader saved = numbered(50, {.seed = 0});
  io::Checkpoint().add("loader", saved).save(path);
  io::DataLoader resumed = numbered(50, {});
  io::Checkpoint().add("loader", resumed).load(path);
  EXPECT_EQ(epoch_order(resumed), epoch_order(saved));
}

TEST(DataLoader, RefusesMisuse) {
  EXPECT_ERROR(io::DataLoader(iota({3, 2}), iota({4})), "DataLoader", "[3, 2]", "[4]");
  EXPECT_ERROR(numbered(3, {.batch_size = 0}), "batch_size is 0");
  EXPECT_ERROR(io::DataLoader(iota({}), {}), "shape []");
}

}  // namespace
}  // namespace reel::test
