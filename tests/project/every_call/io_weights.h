#pragma once

#include <reel/io/npy.h>
#include <reel/io/weights.h>
#include <reel/nn/unfilled.h>
#include <reel/reel.h>

#include "yields.h"

namespace io_weights_calls {

using namespace reel;

[[gnu::used]] inline void weights(const std::string& path) {
  const io::Weights files(path);
  for (const io::TensorInfo& info : files.list()) {
    yields<std::string>(info.name, info.dtype);
    yields<Shape>(info.shape);
  }
  yields<bool>(files.contains("weight"));
  yields<Tensor>(files.read("weight"));
  yields<nn::StateDict>(files.read_all({"weight", "bias"}));

  nn::Linear model = nn::unfilled([] { return nn::Linear(2, 3); });
  const io::WeightsOptions options{.strict = false,
                                   .rename = [](const std::string& name) { return name; }};
  yields<LoadReport>(io::load_weights(model, path), io::load_weights(model, path, options));
  io::Checkpoint().add_trainable("model", model).save(path);
}

[[gnu::used]] inline void numpy_files(const std::string& path, const Tensor& t) {
  io::save_npy(path, t);
  yields<Tensor>(io::load_npy(path));
  io::save_npz(path, {{"x", t}});
  io::save_npz(path, {{"x", t}}, io::NpzOptions{.compressed = true});
  yields<std::map<std::string, Tensor>>(io::load_npz(path), io::load_npz(path, {"x", "y"}));
}

}  // namespace io_weights_calls
