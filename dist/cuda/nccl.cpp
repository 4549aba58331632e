#include <nccl.h>

#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include <reel/backend/cuda/runtime.h>
#include <reel/base/internal/fail.h>
#include <reel/dist/internal/gpu_lanes.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

constexpr const char* kCall = "connecting the GPUs";

void check(ncclResult_t status, const char* call) {
  if (status != ncclSuccess) fail("{} failed: {}", call, ncclGetErrorString(status));
}

template <class Plain>
std::string as_string(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Empty for the CPU. Ranks may number the same card differently.
std::string card_of(Device device) {
  if (device.is_cpu()) return "";
  cudaDeviceProp properties{};
  gpu::check(cudaGetDeviceProperties(&properties, device.index()), "cudaGetDeviceProperties");
  return as_string(properties.uuid);
}

class Nccl final : public GpuLanes {
 public:
  Nccl(const Crew& crew, Device device, const ncclUniqueId& id) : device_(device) {
    gpu::use_current_stream(device);
    check(ncclCommInitRank(&communicator_, crew.size(), id, crew.rank()), "ncclCommInitRank");
  }
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  // Unlike ncclCommDestroy, it does not wait for ranks that may be gone.
  ~Nccl() override {
    if (communicator_ != nullptr) ncclCommAbort(communicator_);
  }

  void close() noexcept override { ncclCommDestroy(std::exchange(communicator_, nullptr)); }

  bool is_done() const override {
    ncclResult_t of_transfers = ncclSuccess;
    check(ncclCommGetAsyncError(communicator_, &of_transfers), "ncclCommGetAsyncError");
    check(of_transfers, "a transfer between GPUs");
    return !end_ || end_->is_done();
  }

  Device device() const override { return device_; }

  void transfer(const std::vector<Parcel>& sent, const std::vector<Parcel>& received) override {
    cudaStream_t stream = gpu::use_current_stream(device_);
    ncclResult_t status = ncclSuccess;
    const auto start = [&](const std::vector<Parcel>& parcels, const auto& call) {
      for (int peer = 0; peer < std::ssize(parcels); ++peer) {
        for (const Tensor& tensor : parcels[peer]) {
          if (tensor.device().is_cpu() || status != ncclSuccess) continue;
          status = call(const_cast<void*>(tensor.raw_data()), bytes_of(tensor), ncclUint8, peer,
                        communicator_, stream);
        }
      }
    };
    check(ncclGroupStart(), "ncclGroupStart");
    start(sent, ncclSend);
    start(received, ncclRecv);
    const ncclResult_t of_group = ncclGroupEnd();
    check(status, "ncclSend or ncclRecv");
    check(of_group, "ncclGroupEnd");
    end_.emplace(gpu::Queue::current(device_));
  }

 private:
  Device device_;
  ncclComm_t communicator_ = nullptr;
  std::optional<gpu::Marker> end_;  // Of the last transfer.
};

}  // namespace

std::unique_ptr<GpuLanes> GpuLanes::connect(Crew& crew, Device device) {
  std::set<std::string> cards;
  for (const Parcel& card : crew.all_gather(kCall, {as_bytes(card_of(device))}))
    cards.insert(as_text(card.front()));
  if (cards.contains("") || std::ssize(cards) < crew.size()) return nullptr;
  ncclUniqueId id{};
  if (crew.rank() == 0) check(ncclGetUniqueId(&id), "ncclGetUniqueId");
  std::memcpy(&id, crew.broadcast(kCall, {as_bytes(as_string(id))}, 0).front().raw_data(),
              sizeof id);
  return std::make_unique<Nccl>(crew, device, id);
}

}  // namespace reel::detail
