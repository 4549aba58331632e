#include <reel/io/item_loader.h>

#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <thread>

#include <reel/backend/cpu/parallel.h>

#include "support/support.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

static_assert(std::input_iterator<io::ItemLoader::Iterator>);

io::Item plain_item(int64_t index) { return {{"index", index}}; }

io::Item noisy_item(int64_t index, Generator& generator) {
  return {{"index", index}, {"noise", generator.rand({})}};
}

// That field of each batch, up to the start of this epoch.
std::vector<Values> field_until(io::ItemLoader& loader, const char* name, int64_t epoch) {
  std::vector<Values> seen;
  while (loader.epoch() < epoch) {
    for (const io::ItemBatch& batch : loader) seen.push_back(values_of(batch[name]));
  }
  return seen;
}

io::ItemBatch batch_of(const std::vector<io::Item>& items, io::ItemLoaderOptions options = {}) {
  options.shuffle = false;
  return *io::ItemLoader(items, options).begin();
}

void wait_until(const std::atomic<int>& count, int wanted) {
  while (count < wanted) std::this_thread::yield();
}

class ItemLoading : public WithFiles {};

TEST_F(ItemLoading, StacksNamedFieldsOfEachKindOnTheDevice) {
  const io::ItemBatch batch = batch_of({{{"x", iota({2})},
                                         {"label", 7},
                                         {"weight", 0.5},
                                         {"is_odd", false},
                                         {"ids", std::vector{1, 2}}},
                                        {{"label", size_t{8}},
                                         {"x", iota({2}) * 3},
                                         {"weight", 2.F},
                                         {"is_odd", true},
                                         {"ids", std::vector{3, 4}}}});
  EXPECT_EQ(batch.size(), 2);
  EXPECT_EQ(batch.indices(), (std::vector<int64_t>{0, 1}));
  const auto expect = [&](const char* name, const Shape& shape, DType dtype, const Values& values) {
    EXPECT_EQ(batch[name].shape(), shape) << name;
    EXPECT_EQ(batch[name].dtype(), dtype) << name;
    EXPECT_EQ(batch[name].device(), current_device()) << name;
    EXPECT_EQ(values_of(batch[name]), values) << name;
  };
  expect("x", {2, 2}, iota({2}).dtype(), {0, 1, 0, 3});
  expect("label", {2}, DType::i64, {7, 8});
  expect("weight", {2}, DType::f32, {0.5, 2});
  expect("is_odd", {2}, DType::boolean, {0, 1});
  expect("ids", {2, 2}, DType::i64, {1, 2, 3, 4});
  EXPECT_EQ(batch_of({plain_item(0)}, {.device = Device::cpu()})["index"].device(), Device::cpu());
}

TEST_F(ItemLoading, PadsAndJoinsRaggedFields) {
  std::vector<io::Item> items;
  for (const std::vector<int>& ids : {std::vector{1, 2}, {}, {3, 0, 2}})
    items.push_back({{"tokens", ids}, {"tags", ids}, {"frames", iota({std::ssize(ids), 2})}});
  const io::ItemBatch batch =
      batch_of(items, {.padded = {{"tokens", -100}, {"frames", 9}}, .joined = {"tags"}});
  EXPECT_EQ(batch["tokens"].shape(), (Shape{3, 3}));
  EXPECT_EQ(values_of(batch["tokens"]), (Values{1, 2, -100, -100, -100, -100, 3, 0, 2}));
  EXPECT_EQ(values_of(batch.lengths("tokens")), (Values{2, 0, 3}));
  EXPECT_EQ(values_of(batch.mask("tokens")), (Values{1, 1, 0, 0, 0, 0, 1, 1, 1}));
  EXPECT_EQ(values_of(batch.padding_mask("tokens")), (Values{0, 0, 1, 1, 1, 1, 0, 0, 0}));
  EXPECT_EQ(batch["frames"].shape(), (Shape{3, 3, 2}));
  EXPECT_EQ(values_of(batch["frames"]),
            (Values{0, 1, 2, 3, 9, 9, 9, 9, 9, 9, 9, 9, 0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(values_of(batch["tags"]), (Values{1, 2, 3, 0, 2}));
  EXPECT_EQ(values_of(batch.offsets("tags")), (Values{0, 2, 2}));
  const Variable sums =
      embedding_bag(iota({4, 1}), batch["tags"], batch.offsets("tags"), {.mode = BagMode::sum});
  EXPECT_EQ(values_of(sums.value()), (Values{3, 0, 5}));

  const io::ItemBatch empty = batch_of({items[1]}, {.padded = {{"tokens", 0}}, .joined = {"tags"}});
  EXPECT_EQ(empty.mask("tokens").shape(), (Shape{1, 0}));
  EXPECT_EQ(empty["tags"].shape(), Shape{0});
}

TEST_F(ItemLoading, TakesEachKindOfDataSet) {
  struct Plain {
    std::unique_ptr<int> first = std::make_unique<int>(5);
    static size_t size() { return 2; }
    io::Item get(int64_t index) const { return plain_item(*first + index); }
  };
  struct Noisy : Plain {
    using Plain::get;
    static io::Item get(int64_t index, Generator& generator) {
      return noisy_item(index, generator);
    }
  };
  io::ItemLoader plain(Plain{}, {.shuffle = false});
  EXPECT_EQ(field_until(plain, "index", 1), (std::vector<Values>{{5, 6}}));
  io::ItemLoader noisy(Noisy{}, {.seed = 1});
  io::ItemLoader function(2, noisy_item, {.seed = 1});
  EXPECT_EQ(field_until(noisy, "noise", 1), field_until(function, "noise", 1));
  io::ItemLoader none(0, plain_item, {.workers = 2});
  EXPECT_TRUE(none.begin() == io::ItemLoader::end());

  const auto with_state = [calls = 0](int64_t /*index*/) mutable { return plain_item(++calls); };
  static_assert(!io::ItemFunction<std::remove_const_t<decltype(with_state)>>);
}

TEST_F(ItemLoading, CopiesAnItemBeforeItsMemoryIsUsedAgain) {
  const Tensor buffer = Tensor::zeros({});
  float raw = 0;
  const auto get = [&](int64_t index) {
    buffer.fill(index);
    raw = static_cast<float>(index);
    return io::Item{{"shared", buffer}, {"borrowed", Tensor::borrow(&raw, {})}};
  };
  const io::ItemBatch batch = *io::ItemLoader(3, get, {.shuffle = false}).begin();
  EXPECT_EQ(values_of(batch["shared"]), (Values{0, 1, 2}));
  EXPECT_EQ(values_of(batch["borrowed"]), (Values{0, 1, 2}));
}

TEST_F(ItemLoading, HasTheOrderAndShardsOfADataLoader) {
  for (const io::Shard shard : {io::Shard{}, {0, 3}, {2, 3}}) {
    io::DataLoader rows(iota({23}), {}, {.batch_size = 6, .seed = 4, .shard = shard});
    std::vector<Values> expected;
    while (rows.epoch() < 2) {
      for (const io::Batch& batch : rows) expected.push_back(values_of(batch.inputs));
    }
    std::atomic<int64_t> calls = 0;
    const auto get = [&](int64_t index) {
      ++calls;
      return plain_item(index);
    };
    io::ItemLoader items(23, get, {.batch_size = 6, .seed = 4, .workers = 3, .shard = shard});
    EXPECT_EQ(field_until(items, "index", 2), expected);
    EXPECT_EQ(calls, 2 * (23 / shard.count));
  }
}

TEST_F(ItemLoading, AnItemsNumbersDependOnTheSeedTheEpochAndItsIndexAlone) {
  const auto by_index = [](const io::ItemLoaderOptions& options, int epoch) {
    io::ItemLoader loader(12, noisy_item, options);
    field_until(loader, "noise", epoch);
    std::map<int64_t, double> noise;
    for (const io::ItemBatch& batch : loader) {
      for (int64_t row = 0; row < batch.size(); ++row)
        noise[batch.indices()[row]] = values_of(batch["noise"])[row];
    }
    return noise;
  };
  const auto expected = by_index({.shuffle = false, .seed = 1}, 1);
  EXPECT_EQ(by_index({.batch_size = 5, .seed = 1, .workers = 3}, 1), expected);
  auto halves = by_index({.batch_size = 4, .seed = 1, .shard = {0, 2}}, 1);
  halves.merge(by_index({.batch_size = 4, .seed = 1, .workers = 1, .shard = {1, 2}}, 1));
  EXPECT_EQ(halves, expected);
  std::set<double> distinct;
  for (const auto& noise : {expected, by_index({.seed = 1}, 0), by_index({.seed = 2}, 1)}) {
    for (const auto& [index, value] : noise) distinct.insert(value);
  }
  EXPECT_EQ(distinct.size(), 36);
}

TEST_F(ItemLoading, AnItemsGeneratorStandsInForTheSharedStream) {
  const auto implied = [](int64_t /*index*/) {
    return io::Item{{"noise", dropout(Tensor::rand({8}), 0.5)}};
  };
  const auto given = [](int64_t /*index*/, Generator& generator) {
    const Tensor noise = generator.rand({8});
    return io::Item{{"noise", noise * generator.bernoulli({8}, 0.5).to(DType::f32) * 2}};
  };
  const auto reseeded = [](int64_t index) {
    seed(index);
    return io::Item{{"noise", Tensor::rand({})}};
  };
  const Generator::Words before = random_state().words();
  for (const int workers : {0, 3}) {
    const io::ItemLoaderOptions options{.shuffle = false, .seed = 1, .workers = workers};
    io::ItemLoader first(6, implied, options);
    io::ItemLoader second(6, given, options);
    EXPECT_EQ(field_until(first, "noise", 2), field_until(second, "noise", 2));
    EXPECT_EQ(values_of((*io::ItemLoader(2, reseeded, options).begin())["noise"]),
              (Values{Generator(0).rand({}).item(), Generator(1).rand({}).item()}));
  }
  EXPECT_EQ(random_state().words(), before);
}

TEST_F(ItemLoading, ResumesExactlyWithAnyNumberOfWorkers) {
  seed(3);
  io::ItemLoader whole(11, noisy_item, {.batch_size = 3});
  const std::vector<Values> expected = field_until(whole, "noise", 3);
  ASSERT_EQ(expected.size(), 12);
  seed(3);
  io::ItemLoader stopped(11, noisy_item, {.batch_size = 3, .workers = 2});
  field_until(stopped, "noise", 1);
  for ([[maybe_unused]] const io::ItemBatch& batch : stopped) {
    if (stopped.position() < 6) continue;
    io::Checkpoint().add("loader", stopped).save(folder() + "/loader");
    break;
  }
  for (const int workers : {0, 1, 5}) {
    io::ItemLoader resumed(11, noisy_item, {.batch_size = 3, .workers = workers});
    io::Checkpoint().add("loader", resumed).load(folder() + "/loader");
    EXPECT_EQ(field_until(resumed, "noise", 3), std::vector(expected.begin() + 6, expected.end()));
  }
}

TEST_F(ItemLoading, GetsItemsInTheSameScopesOnAnyThread) {
  const Autocast autocast(DType::bf16);
  const Variable weight = parameter(Tensor::ones({1, 1}, DType::f32, Device::cpu()));
  const auto get = [&](int64_t /*index*/) {
    return io::Item{{"product", matmul(weight, weight)}, {"is_cpu", current_device().is_cpu()}};
  };
  for (const int workers : {0, 2}) {
    const io::ItemBatch batch = *io::ItemLoader(2, get, {.workers = workers}).begin();
    EXPECT_EQ(batch["product"].dtype(), DType::f32);
    EXPECT_EQ(values_of(batch["is_cpu"]), (Values{1, 1}));
  }
}

TEST_F(ItemLoading, WorkersShareABatchAndKeepTheirKernelsToThemselves) {
  std::atomic<int> inside = 0;
  const auto get = [&](int64_t /*index*/) {
    ++inside;
    wait_until(inside, 3);
    return io::Item{{"is_serial", detail::stays_on_this_thread}};
  };
  io::ItemLoader loader(3, get, {.workers = 3});
  EXPECT_EQ(field_until(loader, "is_serial", 1), (std::vector<Values>{{1, 1, 1}}));
}

TEST_F(ItemLoading, StaysWithinItsPrefetchAndStopsWithTheLoopOrTheLoader) {
  std::atomic<int> calls = 0;
  std::atomic<int> threads = 0;
  struct Presence {
    std::atomic<int>& count;
    explicit Presence(std::atomic<int>& present) : count(present) { ++count; }
    ~Presence() { --count; }
  };
  const auto get = [&](int64_t index) {
    thread_local const Presence presence(threads);
    ++calls;
    return plain_item(index);
  };
  std::optional loader = io::ItemLoader(1000, get, {.batch_size = 4, .workers = 3, .prefetch = 5});
  for (const io::ItemBatch& batch : *loader) {
    wait_until(calls, 24);
    if (batch.size() == 4) break;
  }
  EXPECT_EQ(threads, 0);
  EXPECT_EQ(calls, 24);
  const auto kept = loader->begin();
  wait_until(calls, 44);
  EXPECT_GT(threads, 0);
  loader.reset();
  EXPECT_EQ(threads, 0);
  EXPECT_EQ(calls, 44);
}

TEST_F(ItemLoading, ThrowsTheFirstFailureOfABatchThereAndCanGoOn) {
  for (const int workers : {0, 3}) {
    std::atomic<int> later_failures = 0;
    const auto get = [&](int64_t index) {
      if (index == 3 && workers > 0) wait_until(later_failures, 1);
      if (index == 5) ++later_failures;
      if (index == 3 || index == 5) throw std::out_of_range("no such file");
      return plain_item(index);
    };
    io::ItemLoader loader(9, get, {.batch_size = 3, .shuffle = false, .workers = workers});
    auto batch = loader.begin();
    EXPECT_EQ(values_of((*batch)["index"]), (Values{0, 1, 2}));
    EXPECT_ERROR(*++batch, "ItemLoader: item 3: no such file");
    EXPECT_EQ(loader.position(), 3);
    try {
      FAIL() << (*batch).size();
    } catch (const Error& error) {
      EXPECT_THROW(std::rethrow_if_nested(error), std::out_of_range);
    }
    EXPECT_EQ(values_of((*++batch)["index"]), (Values{6, 7, 8}));
  }
}

TEST_F(ItemLoading, NamesTheItemsThatDoNotFit) {
  const io::Item two{{"x", iota({2, 3})}};
  EXPECT_ERROR(batch_of({two, {{"x", iota({1, 3})}}}, {.workers = 2}),
               "'x' is [2, 3] in item 0 and [1, 3] in item 1", "`padded`");
  EXPECT_ERROR(batch_of({two, {{"x", iota({2, 1})}}}, {.joined = {"x"}}), "[2, 1] in item 1");
  EXPECT_ERROR(batch_of({{{"x", 1}}, {{"x", 1.5}}}), "i64 in item 0 and f32 in item 1");
  EXPECT_ERROR(batch_of({two, {{"y", 1}}}), "item 0 has the fields 'x' and item 1 has 'y'");
  EXPECT_ERROR(batch_of({two, {}}), "item 1 has none");
  EXPECT_ERROR(batch_of({two}, {.padded = {{"y", 0}}}), "`padded` names 'y'", "'x'");
  EXPECT_ERROR(batch_of({two}, {.joined = {"y"}}), "`joined` names 'y'");
  EXPECT_ERROR(batch_of({{{"x", 1}}}, {.joined = {"x"}}), "shape [] in item 0");
  EXPECT_ERROR(batch_of({{{"x", Tensor::zeros({1}, DType::u8)}}}, {.padded = {{"x", -100}}}),
               "the field 'x'", "-100");
}

TEST_F(ItemLoading, RefusesMisuse) {
  EXPECT_ERROR(io::ItemLoader(-1, plain_item), "count of items is -1");
  EXPECT_ERROR(io::ItemLoader(1, plain_item, {.batch_size = 0}), "ItemLoader: batch_size is 0");
  EXPECT_ERROR(io::ItemLoader(1, plain_item, {.workers = -1}), "workers is -1");
  EXPECT_ERROR(io::ItemLoader(1, plain_item, {.workers = 1, .prefetch = 0}), "prefetch is 0");
  EXPECT_ERROR(io::ItemLoader(1, plain_item, {.shard = {0, 0}}), "shard is 0 of 0");
  EXPECT_ERROR(batch_of({}, {.padded = {{"x", 0}}, .joined = {"x"}}), "both padded and joined");
  EXPECT_ERROR((io::Item{{"x", 1}, {"x", 2}}), "two fields are named 'x'");
  EXPECT_ERROR((io::Item{{"x", Tensor()}}), "'x' is undefined");

  io::Item item{{"x", 1}};
  item.set("x", 2);
  item.set("y", iota({1}));
  EXPECT_EQ(item["x"].item(), 2);
  EXPECT_ERROR(item["z"], "'z'", "'x', 'y'");
  const io::ItemBatch batch = batch_of({item}, {.joined = {"y"}});
  EXPECT_ERROR(batch["z"], "'z'", "'x', 'y'");
  EXPECT_ERROR(batch.lengths("x"), "no lengths");
  EXPECT_ERROR(batch.offsets("x"), "no offsets");
  EXPECT_ERROR(batch.mask("y"), "no mask");
}

}  // namespace
}  // namespace reel::test
