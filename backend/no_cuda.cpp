// Takes the place of cuda/ in a build without CUDA. No stream or event can be made there, so their
// other members are never reached.

#include <reel/backend/cuda.h>
#include <reel/backend/cuda/gpu.h>
#include <reel/base/internal/fail.h>

namespace reel {
namespace {

[[noreturn]] void refuse(Device device = Device::cuda()) {
  detail::fail("{} is not available as a GPU: this Reel was built without -DREEL_CUDA=ON", device);
}

}  // namespace

void detail::gpu::require_available(Device device) { refuse(device); }

// NOLINTBEGIN(readability-convert-member-functions-to-static)
namespace cuda {

int device_count() { return 0; }
std::string name(Device device) { refuse(device); }

Event::Event(Device device) { refuse(device); }
bool Event::is_done() const { refuse(); }
void Event::synchronize() const { refuse(); }
double Event::seconds_since(const Event& /*earlier*/) const { refuse(); }

Stream::Stream(Device device) { refuse(device); }
Stream Stream::current(Device device) { refuse(device); }
Device Stream::device() const { refuse(); }
void* Stream::handle() const { refuse(); }
void Stream::wait(const Event& /*event*/) const { refuse(); }
void Stream::synchronize() const { refuse(); }

StreamScope::StreamScope(Stream stream, detail::Statement&& statement)
    : named_(statement, "cuda::StreamScope"), stream_(std::move(stream)) {}
StreamScope::~StreamScope() = default;

}  // namespace cuda
// NOLINTEND(readability-convert-member-functions-to-static)
}  // namespace reel
