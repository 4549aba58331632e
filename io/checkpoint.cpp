#include <reel/io/checkpoint.h>

#include <algorithm>
#include <exception>

#include <reel/autograd/internal/table_store.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/state_visitors.h>
#include <reel/nn/module.h>
#include <reel/tensor/internal/digest.h>
#include <reel/tensor/internal/loader_seeds.h>

namespace reel::io {

using detail::Collector;
using detail::fail;
using detail::Paths;

struct Checkpoint::Randomness {
  Generator stream = random_state();
  uint64_t sharded_loaders = detail::sharded_loaders();
};

Checkpoint& Checkpoint::add(const std::string& key, std::vector<Variable>&& variables) {
  return add_listing(key, [kept = std::move(variables)](State& state) { state.add("", kept); });
}

Checkpoint& Checkpoint::add_trainable(const std::string& key, nn::Module& model) {
  std::vector<FrozenWeight> frozen;
  for (const Variable& weight : model.parameters()) {
    if (weight.stop_gradient() && !detail::is_remote(weight))
      frozen.push_back({key, weight, detail::digest_of(weight.value())});
  }
  add(key, model);
  frozen_.insert(frozen_.end(), frozen.begin(), frozen.end());
  return *this;
}

// One that has changed could not be had again from where the program got it, so it stays.
void Checkpoint::leave_out_frozen(detail::NamedTensors& tensors) const {
  std::multimap<std::optional<detail::TensorIdentity>, const FrozenWeight*> unchanged;
  for (const FrozenWeight& each : frozen_) {
    if (each.weight.stop_gradient() && detail::digest_of(each.weight.value()) == each.digest)
      unchanged.emplace(detail::identity_of(each.weight.value()), &each);
  }
  unchanged.erase(std::nullopt);
  if (unchanged.empty()) return;
  detail::NamedTensors digests;
  std::erase_if(tensors, [&](const auto& named) {
    const auto& [path, tensor] = named;
    for (auto [next, end] = unchanged.equal_range(detail::identity_of(tensor)); next != end;
         ++next) {
      const FrozenWeight& frozen = *next->second;
      if (!frozen.key.empty() && !path.starts_with(frozen.key + '.')) continue;
      digests[detail::kFrozenPrefix + path] =
          Tensor::from<int64_t>({frozen.digest}, {}, Device::cpu());
      return true;
    }
    return false;
  });
  tensors.merge(digests);
}

Checkpoint& Checkpoint::add_listing(const std::string& key, Listing listing) {
  if (key == "reel" || key.starts_with("reel.")) {
    fail("Checkpoint::add: the key is '{}'; 'reel' is kept for the library's own state", key);
  }
  if (!listings_.emplace(key, std::move(listing)).second) {
    fail("Checkpoint::add: it already has a '{}'; keys must be unique", key);
  }
  return *this;
}

void Checkpoint::list_state(State& state, Randomness& random) const {
  // It goes on after an error, since a later part may tell of processes that must hear of that.
  std::exception_ptr first_error;
  for (const auto& keyed : listings_) {
    try {
      state.add_part(keyed.first, [&] { keyed.second(state); });
    } catch (...) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
  state.add(detail::kRandomName, random.stream);
  if (state.holds("reel.sharded_loaders", random.sharded_loaders > 0))
    state.add("reel.sharded_loaders", random.sharded_loaders);
}

void Checkpoint::save(const std::string& path) const {
  Randomness random;
  Collector first(/*is_loading=*/false, Paths());
  first.collect([&] { list_state(first, random); });
  if (detail::Crew* crew = first.crew()) crew->reconcile();
  Collector saver(/*is_loading=*/false, Paths(first.tensors()));
  saver.collect([&] { list_state(saver, random); });
  const auto kept = [&] {
    detail::NamedTensors tensors = saver.tensors();
    leave_out_frozen(tensors);
    return tensors;
  };
  detail::Crew* crew = saver.crew();
  if (crew == nullptr) return detail::write_checkpoint(path, kept());
  crew->guard([&] { detail::save_together(*crew, path, kept(), saver.spreads()); });
}

LoadReport Checkpoint::load(const std::string& path, const LoadOptions& options) {
  constexpr const char* kOp = "Checkpoint::load";
  Randomness random;
  Collector first(/*is_loading=*/true, Paths());
  first.collect([&] { list_state(first, random); });
  LoadReport report;
  const auto check = [&](detail::Loader& loader) {
    list_state(loader, random);
    report = loader.finish_report();
    if (!options.strict || report.empty()) return;
    fail(
        "{}: '{}' does not fit the program, so nothing was changed; to load what does fit, set "
        "strict to false\n{}",
        kOp, path, to_string(report));
  };
  if (detail::Crew* crew = first.crew()) {
    crew->guard([&] {
      detail::SharedReader reader(*crew, path, first.spreads());
      detail::Loader loader(reader.tensors(), Paths(first.tensors()));
      check(loader);
      crew->all_gather(kOp, {});  // It fits on all of them.
      reader.write(loader.write());
    });
  } else {
    detail::InputFile file(kOp, path);
    detail::NamedTensors tensors = detail::read_checkpoint(file);
    tensors.erase(detail::kRandomOfRanksName);
    detail::Loader loader(std::move(tensors), Paths(first.tensors()));
    check(loader);
    loader.write();
  }
  if (options.random_state) {
    set_random_state(random.stream);
    detail::set_sharded_loaders(random.sharded_loaders);
  }
  return report;
}

}  // namespace reel::io
