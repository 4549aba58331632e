#include <reel/io/weights.h>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/weight_files.h>
#include <reel/nn/internal/module_access.h>
#include <reel/nn/internal/named_values.h>

namespace reel::io {

Weights::Weights(const std::string& path)
    : files_(std::make_shared<detail::WeightFiles>("Weights", path)) {}

std::vector<TensorInfo> Weights::list() const {
  std::vector<TensorInfo> list;
  for (const auto& [name, place] : files_->places())
    list.push_back({name, place.entry->dtype, Shape(place.entry->shape)});
  return list;
}

bool Weights::contains(const std::string& name) const { return files_->places().contains(name); }

Tensor Weights::read(const std::string& name) const { return files_->read(name); }

std::map<std::string, Tensor> Weights::read_all(const std::vector<std::string>& names) const {
  std::map<std::string, Tensor> tensors;
  for (const std::string& name : files_->in_stored_order(names)) tensors[name] = read(name);
  return tensors;
}

LoadReport load_weights(nn::Module& model, const std::string& path, const WeightsOptions& options) {
  constexpr const char* kOp = "load_weights";
  detail::WeightFiles files(kOp, path);
  std::vector<std::string> all;
  for (const auto& [name, place] : files.places()) all.push_back(name);

  std::vector<std::string> stored_names;
  detail::ValueSource values{
      .outline = [&](size_t index) { return files.outline(stored_names[index]); },
      .read = [&](size_t index) { return files.read(stored_names[index]); }};
  std::map<std::string, std::string> origins;
  for (const std::string& stored : files.in_stored_order(std::move(all))) {
    const std::string name = options.rename ? options.rename(stored) : stored;
    if (name.empty()) continue;
    if (const auto [first, is_first] = origins.emplace(name, stored); !is_first) {
      detail::fail("{}: rename turns both '{}' and '{}' into '{}'; return \"\" for one of them",
                   kOp, detail::shortened(first->second), detail::shortened(stored),
                   detail::shortened(name));
    }
    values.names.push_back(name);
    stored_names.push_back(stored);
  }
  if (values.names.empty() && !files.places().empty())
    detail::fail("{}: rename passes over all of the tensors in '{}'", kOp, path);
  return detail::load_into(kOp, detail::ModuleAccess::persistable(model), values,
                           {.strict = options.strict});
}

}  // namespace reel::io
