#include <reel/backend/cuda/staging.h>

#include <cstring>
#include <optional>

#include <reel/backend/cuda/runtime.h>
#include <reel/backend/internal/buffer_cache.h>
#include <reel/base/internal/mutex.h>

namespace reel::detail::gpu {

struct Staged::Copy {
  size_t bytes;
  void* pinned = nullptr;
  std::optional<Marker> end = {};  // Unless it never started.
  Copy* next = nullptr;
};

namespace {

void* allocate_pinned(size_t bytes) {
  void* buffer = nullptr;
  check(cudaHostAlloc(&buffer, bytes, cudaHostAllocPortable), "cudaHostAlloc");
  return buffer;
}

void release_pinned(void* buffer) { cudaFreeHost(buffer); }

class PinnedMemory {
 public:
  static PinnedMemory& shared() {
    static auto* const memory = new PinnedMemory;
    return *memory;
  }

  void* allocate(size_t bytes) {
    reclaim();
    return cache_.allocate(bytes);
  }

  void retire(Staged::Copy* copy) noexcept {
    const std::scoped_lock lock(mutex_);
    (oldest_ == nullptr ? oldest_ : newest_->next) = copy;
    newest_ = copy;
    retired_bytes_ += copy->bytes;
  }

  void clear() {
    reclaim();
    cache_.clear();
  }

 private:
  // A host that is this far ahead of the card waits, since pinned memory cannot be swapped out.
  static constexpr size_t kMostInFlight = size_t{256} << 20;

  void reclaim() {
    const std::scoped_lock lock(mutex_);
    while (oldest_ != nullptr) {
      if (const std::optional<Marker>& end = oldest_->end; end && !end->is_done()) {
        if (retired_bytes_ <= kMostInFlight) return;
        end->wait();
      }
      const std::unique_ptr<Staged::Copy> copy(std::exchange(oldest_, oldest_->next));
      retired_bytes_ -= copy->bytes;
      if (copy->pinned != nullptr) cache_.free(copy->pinned, copy->bytes);
    }
  }

  BufferCache cache_{{allocate_pinned, release_pinned}, /*reuse=*/true, Device::cpu()};
  Mutex mutex_;
  Staged::Copy *oldest_ = nullptr, *newest_ = nullptr;
  size_t retired_bytes_ = 0;
};

void start(Staged::Copy& copy, Device device, const void* from, void* to, cudaMemcpyKind kind) {
  const Queue& queue = Queue::current(device);
  check(cudaMemcpyAsync(to, from, copy.bytes, kind, queue.use()), "cudaMemcpyAsync");
  copy.end.emplace(queue);
}

}  // namespace

Staged::Staged(Device device, size_t bytes) : copy_(new Copy{bytes}) {
  use_current_stream(device);  // Or pinning would open a context on device 0.
  copy_->pinned = PinnedMemory::shared().allocate(bytes);
}

void Staged::Retire::operator()(Copy* copy) const noexcept { PinnedMemory::shared().retire(copy); }

Staged Staged::upload(Device device, const void* from, void* to, size_t bytes) {
  Staged staged(device, bytes);
  std::memcpy(staged.copy_->pinned, from, bytes);
  start(*staged.copy_, device, staged.copy_->pinned, to, cudaMemcpyHostToDevice);
  return staged;
}

Staged Staged::download(Device device, const void* from, size_t bytes) {
  Staged staged(device, bytes);
  start(*staged.copy_, device, from, staged.copy_->pinned, cudaMemcpyDeviceToHost);
  return staged;
}

bool Staged::is_done() const { return copy_->end.value().is_done(); }

const void* Staged::wait() const {
  if (!is_done()) copy_->end.value().wait();
  return copy_->pinned;
}

void Staged::empty_cache() { PinnedMemory::shared().clear(); }

}  // namespace reel::detail::gpu
