#include <mpi.h>
#include <nccl.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <vector>

struct ncclComm {
  MPI_Comm ranks = MPI_COMM_NULL;
};

namespace {

constexpr ncclUniqueId kId{"simulated"};

struct Transfer {
  void* target;  // Null for a send.
  std::vector<char> staged;
  cudaStream_t stream;
};

struct Group {
  std::vector<Transfer> transfers;
  std::vector<MPI_Request> requests;
};
thread_local std::optional<Group> group;

ncclResult_t copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                  cudaStream_t stream) {
  const bool has_worked = cudaMemcpyAsync(to, from, bytes, kind, stream) == cudaSuccess &&
                          cudaStreamSynchronize(stream) == cudaSuccess;
  return has_worked ? ncclSuccess : ncclUnhandledCudaError;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclRemoteError) return "remote error";
  return result == ncclInvalidUsage ? "invalid usage" : "unhandled cuda error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = kId;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  int size = 0;
  int own = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_rank(MPI_COMM_WORLD, &own);
  if (ranks != size || rank != own || std::strcmp(id.internal, kId.internal) != 0)
    return ncclInvalidUsage;
  *communicator = new ncclComm;
  MPI_Comm_dup(MPI_COMM_WORLD, &(*communicator)->ranks);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) { return ncclCommAbort(communicator); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*communicator*/, ncclResult_t* error) {
  *error = std::getenv("SIMULATOR_BREAKS_LINKS") == nullptr ? ncclSuccess : ncclRemoteError;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  group.emplace();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (!group) return ncclInvalidUsage;
  MPI_Waitall(static_cast<int>(group->requests.size()), group->requests.data(),
              MPI_STATUSES_IGNORE);
  ncclResult_t result = ncclSuccess;
  for (const auto& [target, staged, stream] : group->transfers) {
    if (target != nullptr && result == ncclSuccess)
      result = copy(target, staged.data(), staged.size(), cudaMemcpyHostToDevice, stream);
  }
  group.reset();
  return result;
}

ncclResult_t ncclSend(const void* from, std::size_t count, ncclDataType_t /*type*/, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  if (!group) return ncclInvalidUsage;
  group->transfers.push_back({nullptr, std::vector<char>(count), stream});
  char* staged = group->transfers.back().staged.data();
  const ncclResult_t result = copy(staged, from, count, cudaMemcpyDeviceToHost, stream);
  MPI_Isend(staged, static_cast<int>(count), MPI_BYTE, peer, 0, communicator->ranks,
            &group->requests.emplace_back());
  return result;
}

ncclResult_t ncclRecv(void* to, std::size_t count, ncclDataType_t /*type*/, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  if (!group) return ncclInvalidUsage;
  group->transfers.push_back({to, std::vector<char>(count), stream});
  MPI_Irecv(group->transfers.back().staged.data(), static_cast<int>(count), MPI_BYTE, peer, 0,
            communicator->ranks, &group->requests.emplace_back());
  return ncclSuccess;
}
