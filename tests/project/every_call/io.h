#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace io_calls {

using namespace reel;

[[gnu::used]] inline void checkpoints(nn::Linear& model, optim::Optimizer& optimizer,
                                      io::DataLoader& loader, int& epoch,
                                      std::vector<Variable>& params) {
  io::Checkpoint checkpoint;
  checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader);
  checkpoint.add("epoch", epoch).add("params", params).add("temporary", model.parameters());
  checkpoint.add("variable", model.weight()).add("tensor", model.weight().to_dense());
  checkpoint.save("run.safetensors");
  const io::LoadOptions options{.strict = false, .random_state = false};
  yields<io::LoadReport>(checkpoint.load("run.safetensors"),
                         checkpoint.load("run.safetensors", options));
}

[[gnu::used]] inline void loaders(const Tensor& x, const Tensor& y, State& state) {
  const io::LoaderOptions options{.batch_size = 32,
                                  .shuffle = false,
                                  .seed = 1,
                                  .drop_last = true,
                                  .prefetch = 2,
                                  .transform =
                                      [](const io::Batch& batch, Generator& /*generator*/) {
                                        return io::Batch{.inputs = batch.inputs,
                                                         .targets = batch.targets};
                                      },
                                  .shard = io::Shard{.rank = 0, .count = 2}};
  io::DataLoader loader(x, y, options);
  for (auto [inputs, targets] : loader) yields<Tensor>(inputs, targets);
  auto place = loader.begin();
  place++;
  yields<bool>(place == io::DataLoader::end());
  yields<int64_t>(io::DataLoader(x, {}).size(), loader.epoch(), loader.position());
  loader.end_epoch();
  loader.list_state(state);
}

[[gnu::used]] inline void files(const std::string& path, const Tensor& t) {
  const io::Mnist data = io::read_mnist(path);
  yields<io::LabelledImages>(data.train, data.test);
  yields<Tensor>(data.train.images, data.train.labels, io::read_idx(path));
  yields<std::string>(io::read_text(path));
  io::write_text(path, "text");
  io::save_safetensors(path, {{"weight", t}});
  io::save_safetensors(path, {{"weight", t}}, {{"format", "pt"}});
  yields<std::map<std::string, Tensor>>(io::load_safetensors(path));
  yields<io::Metadata>(io::load_safetensors_metadata(path));
}

}  // namespace io_calls
