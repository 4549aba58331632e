#include <reel/io/data_loader.h>

#include <reel/io/internal/batches.h>
#include <reel/tensor/internal/checks.h>

namespace reel::io {
namespace {

using detail::fail;

// Every epoch calls the one transform, whatever state it has, and one call at a time.
struct RowSource {
  RowSource(Batch tensors, const LoaderOptions& options)
      : all(std::move(tensors)), transform(options.transform) {}

  Batch all;
  decltype(LoaderOptions::transform) transform;
  detail::Mutex mutex;
};

class RowJob : public detail::BatchJob<Batch> {
 public:
  RowJob(RowSource& source, const detail::BatchPlace& place) : source_(source), place_(place) {}

  Batch finish() override {
    Batch batch{rows_of(source_.all.inputs), rows_of(source_.all.targets)};
    if (!source_.transform) return batch;
    Generator generator = place_.generator(place_.first);
    const detail::LoadingScope beside_the_data(generator, source_.all.inputs.device());
    const std::scoped_lock lock(source_.mutex);
    return source_.transform(std::move(batch), generator);
  }

 private:
  Tensor rows_of(const Tensor& all) const {
    if (!all.defined()) return all;
    return place_.order.defined() ? take_rows(all, place_.order.slice(0, place_.first, place_.last))
                                  : all.slice(0, place_.first, place_.last).clone();
  }

  RowSource& source_;
  detail::BatchPlace place_;
};

detail::LoaderPlan plan_for_rows(const Tensor& inputs, const Tensor& targets,
                                 const LoaderOptions& options) {
  detail::require_defined("DataLoader", inputs, "the tensor of inputs");
  if (inputs.rank() == 0)
    fail("DataLoader: the inputs have shape []; they need an axis of samples");
  if (targets.defined() && (targets.rank() == 0 || targets.shape()[0] != inputs.shape()[0])) {
    fail("DataLoader: the inputs are {} and the targets {}; their first sizes must be equal",
         inputs.shape(), targets.shape());
  }
  if (options.prefetch < 0)
    fail("DataLoader: prefetch is {}; it must not be negative", options.prefetch);
  return {.name = "DataLoader",
          .samples = inputs.shape()[0],
          .batch_size = options.batch_size,
          .shuffle = options.shuffle,
          .drop_last = options.drop_last,
          .seed = options.seed,
          .draws_its_seed = !options.seed && (options.shuffle || options.transform),
          .shard = options.shard,
          .workers = options.prefetch > 0 ? 1 : 0,
          .prefetch = options.prefetch};
}

}  // namespace

DataLoader::DataLoader(const Tensor& inputs, const Tensor& targets, const LoaderOptions& options)
    : Loader(plan_for_rows(inputs, targets, options),
             [source = std::make_shared<RowSource>(Batch{inputs, targets}, options)](
                 const detail::BatchPlace& place) {
               return std::make_unique<RowJob>(*source, place);
             }) {}

}  // namespace reel::io
