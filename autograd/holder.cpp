#include <reel/autograd/holder.h>

#include <algorithm>
#include <cstring>
#include <map>

#include <reel/autograd/internal/closures.h>
#include <reel/autograd/variable.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/mutex.h>

namespace reel::detail {
namespace {

Mutex holders_mutex;

// It is never destroyed, since a holder may be static too.
std::map<const void*, Holder*>& live_holders() {
  static auto* holders = new std::map<const void*, Holder*>;
  return *holders;
}

}  // namespace

Holder::Holder() : end_(reinterpret_cast<const std::byte*>(static_cast<const HolderEnd*>(this))) {
  const std::scoped_lock lock(holders_mutex);
  outer_ = around(this);
  live_holders().insert_or_assign(this, this);
}

Holder::~Holder() {
  const std::scoped_lock lock(holders_mutex);
  live_holders().erase(this);
}

std::vector<const void*> Holder::words() const {
  std::vector<const void*> all((end_ - reinterpret_cast<const std::byte*>(this)) / sizeof(void*));
  std::memcpy(static_cast<void*>(all.data()), static_cast<const void*>(this),
              all.size() * sizeof(void*));
  return all;
}

// The caller has the lock.
Holder* Holder::around(const void* address) {
  const auto& holders = live_holders();
  const auto after = holders.upper_bound(address);
  Holder* holder = after == holders.begin() ? nullptr : std::prev(after)->second;
  while (holder != nullptr && !std::less<>()(address, holder->end_)) holder = holder->outer_;
  return holder;
}

std::vector<Holder*> Holder::holders_within() const {
  const std::scoped_lock lock(holders_mutex);
  const auto& holders = live_holders();
  std::vector<Holder*> found;
  for (auto next = holders.upper_bound(this), last = holders.lower_bound(end_); next != last;
       ++next)
    found.push_back(next->second);
  return found;
}

void Holder::mark_pointees(const void* from) const {
  const std::vector<const void*> own = words();
  const size_t first =
      static_cast<const std::byte*>(from) - reinterpret_cast<const std::byte*>(this);
  const std::scoped_lock lock(holders_mutex);
  for (size_t i = first / sizeof(void*); i < own.size(); ++i) {
    const auto found = live_holders().find(own[i]);
    if (found != live_holders().end() && found->second != this)
      found->second->is_pointed_to_ = true;
  }
}

bool Holder::is_pinned() const {
  // The address alone proves nothing, since padding may still hold it.
  const std::vector<const void*> own = words();
  const void* whole = dynamic_cast<const void*>(this);
  for (size_t i = 0; i + 2 < own.size(); ++i) {
    const ObjectWords rest = ObjectWords(own).subspan(i);
    if (std::ranges::count(rest.first(3), whole) == 0) continue;  // It saves slow lookups.
    const void* place = reinterpret_cast<const std::byte*>(this) + i * sizeof(void*);
    if (std::ranges::count(small_closure(rest, place), whole) > 0) return true;
  }
  const std::scoped_lock lock(holders_mutex);
  return is_captured_;
}

void Holder::inherit_pin(const Holder& original) {
  const std::scoped_lock lock(holders_mutex);
  is_captured_ = original.is_captured_;
}

void Holder::pin_captures(const void* closure, size_t bytes) {
  const std::scoped_lock lock(holders_mutex);
  for (size_t offset = 0; offset + sizeof(void*) <= bytes; offset += sizeof(void*)) {
    const void* captured = nullptr;
    std::memcpy(static_cast<void*>(&captured), static_cast<const std::byte*>(closure) + offset,
                sizeof captured);
    if (Holder* holder = around(captured)) holder->is_captured_ = true;
  }
}

void Holder::require_rebindable(const Variable& handle) {
  std::unique_lock lock(holders_mutex);
  const Holder* holder = around(&handle);
  lock.unlock();
  if (holder == nullptr || holder->offset_of(handle) != Access::impl(handle).home) return;
  const std::string name = holder->own_name_of(handle);
  if (name.empty()) return;
  fail(
      "Variable: `=` would part a module's member from its '{}', which is what gets trained and "
      "saved; write to it instead, by in_place::copy(member, value) inside NoGrad",
      name);
}

void Holder::note_first_place(const Variable& handle, const Variable& variable) {
  std::unique_lock lock(holders_mutex);
  Holder* holder = around(&handle);
  lock.unlock();
  if (holder == nullptr) return;
  VariableImpl& impl = Access::impl(variable);
  if (!impl.is_held) {
    if (variable.attributes().is_parameter) holder->keep_new_parameter(variable);
  } else if (impl.home == 0) {
    impl.home = holder->offset_of(handle);
  }
}

uint32_t Holder::offset_of(const Variable& member) const {
  return static_cast<uint32_t>(reinterpret_cast<const std::byte*>(&member) -
                               reinterpret_cast<const std::byte*>(this));
}

}  // namespace reel::detail
