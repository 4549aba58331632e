// A deep copy of a class whose members cannot be listed.
//
// C++ copies the members. Meanwhile each Variable that is copied turns into its *twin*, wherever it
// is kept, and `Module` copies its parts. That leaves the references and pointers to modules and to
// their Variables, which still lead to the original's. They are found among the words that the copy
// has in common with its original, inside vectors too, and are then re-pointed. Only the very
// address of such a thing counts, since padding often holds other addresses nearby.

#include <bit>
#include <cstring>
#include <exception>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/closures.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/training_weights.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/nn/module.h>
#include <reel/tensor/internal/access.h>

namespace reel::detail {
namespace {

using Address = uintptr_t;
constexpr size_t kWord = sizeof(Address);

Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
void* pointer_to(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// The words from one on, with zeros past the end.
std::array<Address, 4> words_at(Address first, size_t bytes_left) {
  std::array<Address, 4> words{};
  std::memcpy(words.data(), pointer_to(first), std::min(sizeof words, bytes_left / kWord * kWord));
  return words;
}

// A vector is its beginning, its end and the end of its room, of which a copy has none to spare.
bool are_vectors(const std::array<Address, 4>& old, const std::array<Address, 4>& fresh) {
  return fresh[0] < fresh[1] && fresh[1] == fresh[2] && old[1] <= old[2] &&
         old[1] - old[0] == fresh[1] - fresh[0];
}

Variable new_twin(const Variable& x) {
  require_local("deep_copy", x, "copy the other parts of the model");
  require_evaluation_weights("deep_copy", x);
  if (!x.is_leaf()) {
    fail("deep_copy: a member is {}, with a graph that leads to the original; detach() it first",
         describe(x));
  }
  Variable twin = converted_in_order(x, x.dtype());
  const VariableImpl& from = Access::impl(x);
  VariableImpl& to = Access::impl(twin);
  to.stop_gradient = from.stop_gradient.load();
  to.has_been_a_graph_leaf = from.has_been_a_graph_leaf;
  to.home = from.home;
  if (Annex* annex = find_annex(from)) {
    twin.attributes() = *annex;
    for (const char* key : {"reel.clip", "reel.regularizer"})
      annex_of(to).properties.replace(key, annex->properties.find(key));
  }
  return twin;
}

uint32_t handles_on(Address tensor) {
  return static_cast<const TensorImpl*>(pointer_to(tensor))->owners();
}

}  // namespace

struct ModuleCopy::Progress {
  struct Pair {
    const nn::Module* original;
    Address copy;
    size_t bytes;
    bool is_pointed_to = false;
  };

  static Variable twin_of(const Variable& x, const void* place) noexcept {
    const ScopedValue plain_copies(tracer.twin_of, {});
    try {
      current->places[address_of(&x)] = address_of(place);
      if (current->twins.contains(address_of(&Access::impl(x)))) return x;
      Variable& twin = current->twin_by_original[&Access::impl(x)];
      if (!twin.defined()) current->twins.insert(address_of(&Access::impl(twin = new_twin(x))));
      return twin;
    } catch (...) {
      if (!current->error) current->error = std::current_exception();
      return x;
    }
  }

  void add(const nn::Module& original, const nn::Module& copy) {
    if (!constructed.contains(&copy)) {
      fail(
          "deep_copy: the copy constructor of {0} does not copy its base; leave it out, or write "
          "`{0}({0}& other)` and hand `other` to the base",
          plain_name_of(typeid(original)));
    }
    const Address first = address_of(dynamic_cast<const void*>(&original));
    pairs[first] = {&original, address_of(dynamic_cast<const void*>(&copy)),
                    address_of(original.end_of_members()) - first};
  }

  // For a word that was copied as it is.
  void repoint(const nn::Module& owner, Address place, Address word) {
    if (const auto found = tensors.find(word);
        found != tensors.end() && handles_on(word) > found->second) {
      fail(
          "deep_copy: {} keeps the Tensor of a parameter or a buffer, which would stay the "
          "original's; keep its Variable instead",
          plain_name_of(typeid(owner)));
    }
    Address twin = 0;
    if (const auto found = places.find(word); found != places.end()) twin = found->second;
    if (const auto after = pairs.upper_bound(word); after != pairs.begin()) {
      auto& [first, pair] = *std::prev(after);
      if (word - first + kWord <= pair.bytes && starts_with_a_vtable(word)) {
        pair.is_pointed_to = true;
        twin = pair.copy + (word - first);
      }
    }
    if (twin != 0) std::memcpy(pointer_to(place), &twin, kWord);
  }

  // As a module does, and each of its polymorphic bases and members.
  static bool starts_with_a_vtable(Address object) {
    if (object % kWord != 0) return false;
    return is_in_a_binary(pointer_to(words_at(object, kWord)[0]));
  }

  // Reel's own layers without parts point to nothing, and their options have padding.
  static bool may_point(const nn::Module& module) {
    const std::string name = name_of(typeid(module));
    return !module.parts_.empty() || !name.starts_with("reel::nn::") || name.ends_with("Function");
  }

  void relink(const nn::Module& owner, Address original, Address copy, size_t bytes) {
    using Pointers = std::array<const void*, 4>;
    const auto is_outside = [&](Address word) {
      return word - original >= bytes && word - copy >= bytes;
    };
    for (size_t at = 0; at + kWord <= bytes; at += kWord) {
      const std::array old = words_at(original + at, bytes - at);
      const std::array fresh = words_at(copy + at, bytes - at);
      if (old[0] == fresh[0]) repoint(owner, copy + at, old[0]);
      const bool own_memory = old[0] != fresh[0] && old[0] != 0 && fresh[0] != 0 &&
                              (old[0] | fresh[0]) % kWord == 0 && !twins.contains(fresh[0]);
      if (!own_memory) continue;
      if (are_vectors(old, fresh)) {
        relink(owner, old[0], fresh[0], old[1] - old[0]);
        at += 2 * kWord;
      } else if (is_outside(old[0]) && is_outside(fresh[0]) &&
                 lead_to_large_closures(std::bit_cast<Pointers>(old),
                                        std::bit_cast<Pointers>(fresh))) {
        fail(
            "deep_copy: {} holds a closure too large to look into, which may point to the "
            "original; capture at most two pointers or numbers, or write it as a Layer",
            name_of_part(owner));
      }
    }
  }

  static std::string name_of_part(const nn::Module& part) {
    const std::string path = part.path();
    return path.empty() ? plain_name_of(typeid(part)) : fmt::format("'{}'", path);
  }

  static constinit thread_local Progress* current;

  const nn::Module& root;
  std::unordered_map<const VariableImpl*, Variable> twin_by_original = {};
  std::set<Address> twins = {};
  std::map<Address, Address> places = {};    // Of each Variable that was copied, and of its copy.
  std::map<Address, uint32_t> tensors = {};  // Of parameters and buffers, and their handles before.
  std::set<const nn::Module*> constructed = {};
  std::map<Address, Pair> pairs = {};  // By where the original starts.
  std::exception_ptr error = {};       // From `twin_of`.
  ScopedValue<Progress*> as_current{current, this};
  ScopedValue<decltype(tracer.twin_of)> twinning{tracer.twin_of, nullptr};
};

constinit thread_local ModuleCopy::Progress* ModuleCopy::Progress::current = nullptr;

ModuleCopy::ModuleCopy(const nn::Module& original, const std::type_info& type)
    : progress_(new Progress{original}) {
  if (typeid(original) != type) {
    fail("deep_copy: it got a {} as a {}, of which it would copy only some; give it its own type",
         plain_name_of(typeid(original)), plain_name_of(type));
  }
  for (const auto& [name, own] : original.variables()) {
    const Address tensor = address_of(TensorAccess::header(own.value()));
    progress_->tensors[tensor] = handles_on(tensor);
  }
  tracer.twin_of = Progress::twin_of;
}

ModuleCopy::~ModuleCopy() = default;

void ModuleCopy::finish(nn::Module& copy) {
  const std::unique_ptr<Progress> done = std::move(progress_);
  tracer.twin_of = nullptr;
  if (done->error) std::rethrow_exception(done->error);
  done->add(done->root, copy);
  for (const auto& [first, pair] : done->pairs) {
    if (Progress::may_point(*pair.original))
      done->relink(*pair.original, first, pair.copy, pair.bytes);
  }
  for (const auto& [first, pair] : done->pairs) {
    if (pair.is_pointed_to || pair.original == &done->root) continue;
    fail(
        "deep_copy: no member refers to the part {}, unless in a container that it cannot look "
        "into; keep parts as references, in a std::vector or in an nn::ModuleList",
        Progress::name_of_part(*pair.original));
  }
}

}  // namespace reel::detail

namespace reel::nn {

// NOLINTNEXTLINE(bugprone-copy-constructor-init): a Holder knows only its own place.
Module::Module(Module& other)
    : is_training_(other.is_training_), has_own_mode_(other.has_own_mode_), device_(other.device_) {
  using Progress = detail::ModuleCopy::Progress;
  Progress* const progress = Progress::current;
  if (progress == nullptr) {
    detail::fail(
        "Module: a {} is being copied; hand it over with std::move, take it by reference, or for "
        "one with weights of its own, call nn::deep_copy",
        detail::plain_name_of(typeid(other)));
  }
  progress->constructed.insert(this);
  inherit_pin(other);
  for (const List list : {&Module::parameters_, &Module::buffers_}) {
    for (const auto& [name, value] : other.*list) {
      Variable twin = value;
      progress->places.erase(detail::address_of(&value));  // That copy is about to move.
      if (progress->error) std::rethrow_exception(progress->error);
      hold(this->*list, name, std::move(twin));
    }
  }
  for (const auto& [name, pointer] : other.parts_) {
    Module& part = *pointer;
    if (part.copy_ == nullptr) {
      detail::fail(
          "deep_copy: the part {} is a {}, which C++ cannot copy; it has a member such as a "
          "unique_ptr, or declares a move constructor",
          Progress::name_of_part(part), detail::plain_name_of(typeid(part)));
    }
    Module& copy = *parts_.emplace_back(name, part.copy_(part)).second;
    copy.parent_ = this;
    progress->add(part, copy);
  }
}

}  // namespace reel::nn
