#include <reel/autograd/state.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>
#include <utility>

#include <reel/autograd/internal/spread.h>
#include <reel/autograd/internal/table_store.h>
#include <reel/autograd/internal/training_weights.h>
#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/layout.h>

namespace reel {

using detail::fail;

namespace {

std::vector<std::string> numbered(std::vector<std::string> names) {
  std::unordered_map<std::string, int> seen;
  for (std::string& name : names) {
    const int earlier = seen[name]++;
    if (earlier > 0 || name.empty()) name += '#' + std::to_string(earlier);
  }
  return names;
}

}  // namespace

std::string State::path_of(const std::string& name) const {
  return prefix_.empty() || name.empty() ? prefix_ + name : prefix_ + '.' + name;
}

void State::add(const std::string& name, const Tensor& tensor) {
  const std::string path = path_of(name);
  if (!tensor.defined()) fail("Checkpoint: '{}' is undefined; give it its shape first", path);
  if (detail::is_stand_in(tensor))
    fail("Checkpoint: '{}' stands for a distributed table; add its Variable instead", path);
  const Tensor saved = offer(path, tensor, /*has_any_length=*/false);
  if (!saved.defined()) return;
  if (tensor.is_read_only() || detail::broadcast_axis(tensor)) {
    return refuse(path, "cannot be written here, where it is read-only or broadcast");
  }
  on_load([tensor, saved] { tensor.copy_from(saved); });
}

void State::add(const std::string& name, Tensor& tensor) {
  if (is_loading() && tensor.defined() && tensor.is_read_only() && !tensor.is_borrowed() &&
      !detail::is_stand_in(tensor)) {
    // A copy from a state dict, which nothing else can be using as state. Tied ones are one tensor.
    const Tensor saved = offer(path_of(name), tensor, /*has_any_length=*/false);
    if (saved.defined())
      on_load([&tensor, loaded = saved.to(tensor.device())] { tensor = loaded; });
    return;
  }
  if (tensor.defined() || !is_loading()) return add(name, std::as_const(tensor));
  const Tensor saved = add_any(name, {}, [](const Tensor& /*any*/) { return true; });
  if (!saved.defined()) return;
  on_load([&tensor, loaded = saved.to(current_device())] { tensor = loaded; });
}

Tensor State::add_any(const std::string& name, const Tensor& own,
                      detail::FunctionRef<bool(const Tensor&)> fits) {
  const std::string path = path_of(name);
  const Tensor like = is_loading() ? peek(path) : own;
  Tensor saved = offer(path, like.defined() ? like : Tensor::empty({0}, DType::u8, Device::cpu()),
                       /*has_any_length=*/false);
  if (!saved.defined() || fits(saved)) return saved;
  refuse(path,
         fmt::format("is {} {} in the file, and does not fit here", saved.dtype(), saved.shape()));
  return {};
}

std::vector<std::string> State::extra_keys(bool are_whole) const {
  std::set<std::string> keys;
  for (const std::string& rest : extras_under(prefix_.empty() ? "" : prefix_ + '.'))
    keys.insert(are_whole ? rest : rest.substr(0, rest.find('.')));
  return {keys.begin(), keys.end()};
}

size_t State::length_in_file(size_t own) const {
  size_t length = 0;
  while (has_any_under(path_of(std::to_string(length)))) ++length;
  return length == 0 ? own : length;
}

void State::add(const std::string& name, const Variable& variable) {
  if (variable.is_sparse()) fail("Checkpoint: '{}' is sparse; it must be dense", path_of(name));
  detail::require_evaluation_weights("Checkpoint", variable);
  if (detail::TableStore* store = detail::store_of(variable))
    return store->list(*this, name, variable);
  add(name, variable.defined() ? variable.value() : Tensor());
}

void State::add_spread(const std::string& name, const detail::Spread& spread, bool is_there) {
  share_among(spread.crew);
  offer_spread(path_of(name), spread, is_there);
}

void State::add(const std::string& name, const std::vector<Variable>& variables) {
  std::vector<Variable> kept;
  std::vector<std::string> names;
  for (const Variable& variable : variables) {
    if (!variable.defined()) fail("Checkpoint: '{}' lists an undefined Variable", path_of(name));
    if (!variable.attributes().persistable) continue;
    kept.push_back(variable);
    names.push_back(variable.attributes().name);
  }
  if (kept.empty() && !variables.empty()) {
    fail(
        "Checkpoint: none of the {} variables of '{}' is persistable; set that attribute on those "
        "to keep",
        variables.size(), path_of(name));
  }
  names = numbered(std::move(names));
  add_part(name, [&] {
    for (size_t i = 0; i < kept.size(); ++i) add(names[i], kept[i]);
  });
}

std::vector<std::string> State::names_for(const std::vector<Variable>& variables) const {
  std::unordered_map<std::string, int> uses;
  for (const Variable& variable : variables) ++uses[variable.attributes().name];
  std::vector<std::string> names;
  for (const Variable& variable : variables) {
    const std::string& own = variable.attributes().name;
    const std::string path = own.empty() || uses[own] > 1 ? path_holding(variable.value()) : "";
    names.push_back(path.empty() ? own : path);
  }
  return numbered(std::move(names));
}

void State::add(const std::string& name, std::string& text) {
  const Tensor saved = offer(path_of(name), detail::as_bytes(text), /*has_any_length=*/true);
  if (!saved.defined()) return;
  on_load([&text, loaded = detail::as_text(saved)]() mutable { text.swap(loaded); });
}

void State::add(const std::string& name, Generator& generator) {
  Generator::Words words = generator.words();
  const Tensor own = detail::as_tensor(std::vector<int64_t>(words.begin(), words.end()));
  const Tensor saved = offer(path_of(name), own, /*has_any_length=*/false);
  if (!saved.defined()) return;
  std::copy_n(saved.data<int64_t>(), words.size(), words.begin());
  on_load([&generator, words] { generator.set_words(words); });
}

// safetensors has unsigned integers, but Reel does not, so their bits are kept as i64.
template <class Wide>
Wide State::offer_number(const std::string& name, Wide own, Wide min, Wide max) {
  using Stored = std::conditional_t<std::is_integral_v<Wide>, int64_t, double>;
  const std::string path = path_of(name);
  const Tensor saved =
      offer(path, Tensor::from<Stored>({static_cast<Stored>(own)}, {}, Device::cpu()),
            /*has_any_length=*/false);
  if (!saved.defined()) return own;
  const auto value = static_cast<Wide>(*saved.data<Stored>());
  if ((min <= value && value <= max) || (std::isinf(min) && std::isinf(max))) return value;
  refuse(path, fmt::format("is {} in the file; it must be from {} to {}", value, min, max));
  return own;
}

template int64_t State::offer_number(const std::string&, int64_t, int64_t, int64_t);
template uint64_t State::offer_number(const std::string&, uint64_t, uint64_t, uint64_t);
template double State::offer_number(const std::string&, double, double, double);

void State::add_part(const std::string& name, detail::FunctionRef<void()> list) {
  const detail::ScopedValue<std::string> nested(prefix_, path_of(name));
  list();
}

void State::add_whole(const std::string& name, detail::FunctionRef<void()> list) {
  keep_together([&] { add_part(name, list); });
}

}  // namespace reel
