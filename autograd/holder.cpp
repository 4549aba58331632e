#include <reel/autograd/holder.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>

#include <reel/autograd/variable.h>
#include <reel/base/internal/fail.h>

namespace reel::detail {
namespace {

std::mutex holders_mutex;

// Each that is alive, with its end. It is never destroyed, since a holder may be static too.
std::map<const void*, std::pair<Holder*, const void*>>& live_holders() {
  static auto* holders = new std::map<const void*, std::pair<Holder*, const void*>>;
  return *holders;
}

uintptr_t word_at(const std::byte* place) {
  uintptr_t word = 0;
  std::memcpy(&word, place, sizeof word);
  return word;
}

constexpr ptrdiff_t kWordBytes = sizeof(uintptr_t);

}  // namespace

Holder::Holder() {
  // The members are yet to be made, so this address among them is what the stack held before. Left
  // in one that is never written, it would pin the holder.
  for (auto* place = reinterpret_cast<std::byte*>(this) + sizeof(void*) + kWordBytes;
       end() - place >= kWordBytes; place += kWordBytes) {
    uintptr_t word = word_at(place);
    word *= static_cast<uintptr_t>(word != reinterpret_cast<uintptr_t>(this));
    std::memcpy(place, &word, sizeof word);
  }
  const std::scoped_lock lock(holders_mutex);
  live_holders().insert_or_assign(this, std::pair(this, end()));
}

Holder::~Holder() {
  const std::scoped_lock lock(holders_mutex);
  live_holders().erase(this);
}

const std::byte* Holder::end() const {
  return reinterpret_cast<const std::byte*>(static_cast<const HolderEnd*>(this));
}

int Holder::members_equal_to(const void* pointer) const {
  int count = 0;
  for (const auto* place = reinterpret_cast<const std::byte*>(this); end() - place >= kWordBytes;
       place += kWordBytes) {
    count += static_cast<int>(word_at(place) == reinterpret_cast<uintptr_t>(pointer));
  }
  return count;
}

// The caller has the lock.
Holder* Holder::around(const void* address) {
  const auto& holders = live_holders();
  // Those in between are earlier members of the one that is sought, if there is one.
  constexpr int kMostMembers = 16;
  auto next = holders.upper_bound(address);
  for (int tried = 0; tried <= kMostMembers && next != holders.begin(); ++tried) {
    const auto& [holder, end] = (--next)->second;
    if (std::less<>()(address, end)) return holder;
  }
  return nullptr;
}

std::vector<Holder*> Holder::holders_within() const {
  const std::scoped_lock lock(holders_mutex);
  const auto& holders = live_holders();
  std::vector<Holder*> found;
  for (auto next = holders.upper_bound(this), last = holders.lower_bound(end()); next != last;
       ++next)
    found.push_back(next->second.first);
  return found;
}

bool Holder::is_pinned() const {
  const std::scoped_lock lock(holders_mutex);
  return is_captured_ || members_equal_to(this) > 0;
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
  if (holder == nullptr || holder->members_equal_to(&Access::impl(handle)) > 1) return;
  const std::string name = holder->own_name_of(handle);
  if (name.empty()) return;
  fail(
      "Variable: `=` would part a module's member from its '{}', which is what gets trained and "
      "saved; write to it instead, by in_place::copy(member, value) inside NoGrad",
      name);
}

}  // namespace reel::detail
