#pragma once

#include <reel/io/item_loader.h>
#include <reel/reel.h>

#include "yields.h"

namespace io_loader_calls {

using namespace reel;

[[gnu::used]] inline void items(const Tensor& t) {
  const io::Field field("x", t);
  io::Item item{field, {"label", 3}, {"tokens", std::vector{1, 2}}};
  item.set("weight", 0.5);
  yields<bool>(item.contains(field.name), item.begin() == item.end());
  yields<Tensor>(item["x"], field.value);
}

[[gnu::used]] inline void loaders(const std::vector<io::Item>& data, State& state) {
  const io::ItemLoaderOptions options{.batch_size = 32,
                                      .shuffle = false,
                                      .seed = 1,
                                      .drop_last = true,
                                      .workers = 4,
                                      .prefetch = 2,
                                      .shard = {.rank = 0, .count = 2},
                                      .device = Device::cpu(),
                                      .padded = {{"tokens", 0}},
                                      .joined = {"tags"}};
  const auto get = [&](int64_t index, Generator& /*generator*/) { return data[index]; };
  static_assert(io::ItemFunction<decltype(get)> && io::DataSet<std::vector<io::Item>>);
  io::ItemLoader loader(data, options);
  for (const io::ItemBatch& batch : io::ItemLoader(std::ssize(data), get)) {
    yields<int64_t>(batch.size(), batch.indices()[0]);
    yields<Tensor>(batch["x"], batch.lengths("tags"), batch.offsets("tags"), batch.mask("tokens"),
                   batch.padding_mask("tokens"));
  }
  io::Loader<io::ItemBatch>& any = loader;
  yields<int64_t>(any.size(), any.epoch(), any.position());
  any.list_state(state);
}

}  // namespace io_loader_calls
