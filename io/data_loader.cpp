#include <reel/io/data_loader.h>

#include <algorithm>

#include <reel/tensor/internal/checks.h>
#include <reel/tensor/random.h>

namespace reel::io {

using detail::fail;

DataLoader::DataLoader(Tensor inputs, Tensor targets, const LoaderOptions& options)
    : inputs_(std::move(inputs)), targets_(std::move(targets)), options_(options) {
  detail::require_defined("DataLoader", inputs_, "the tensor of inputs");
  if (inputs_.rank() == 0)
    fail("DataLoader: the inputs have shape []; they need an axis of samples");
  if (targets_.defined() && (targets_.rank() == 0 || targets_.shape()[0] != inputs_.shape()[0])) {
    fail("DataLoader: the inputs are {} and the targets {}; their first sizes must be equal",
         inputs_.shape(), targets_.shape());
  }
  if (options.batch_size < 1)
    fail("DataLoader: batch_size is {}; it must be positive", options.batch_size);
}

int64_t DataLoader::size() const {
  const int64_t samples = inputs_.shape()[0];
  const bool has_remainder = !options_.drop_last && samples % options_.batch_size != 0;
  return samples / options_.batch_size + (has_remainder ? 1 : 0);
}

DataLoader::Iterator DataLoader::begin() {
  // Streams count from 1, because `seed(n)` draws the weights from stream 0 of the same key.
  Generator generator(options_.seed, ++epochs_begun_);
  return {*this, options_.shuffle ? generator.randperm(inputs_.shape()[0]) : Tensor()};
}

Batch DataLoader::batch(const Tensor& order, int64_t index) const {
  const int64_t first = index * options_.batch_size;
  const int64_t last = first + std::min(options_.batch_size, inputs_.shape()[0] - first);
  const auto take = [&](const Tensor& all) {
    if (!all.defined()) return all;
    return order.defined() ? take_rows(all, order.slice(0, first, last))
                           : all.slice(0, first, last).clone();
  };
  return {take(inputs_), take(targets_)};
}

}  // namespace reel::io
