#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <reel/autograd/state.h>
#include <reel/tensor/tensor.h>

namespace reel {
namespace detail {
class Link;
}

namespace dist {

/// How `all_reduce` combines the ranks' values, element by element.
enum class ReduceOp { sum, mean, min, max };

/// Processes that train together. Copies are the same communicator, and one thread uses it at a
/// time.
///
/// Every rank makes the same calls on it in the same order; where they do not, or where one has
/// ended or does not come in time, the others throw an Error that names it. That holds for all that
/// is built on it too. Tensors may be of any size, with any strides and on any device.
class Communicator {
 public:
  /// Internal; see `world` and from_mpi.h.
  explicit Communicator(std::shared_ptr<detail::Link> link) : link_(std::move(link)) {}
  const std::shared_ptr<detail::Link>& link() const;

  /// This process's number, from 0 to `size() - 1`.
  int rank() const;
  /// The number of processes.
  int size() const;

  /// Returns once every rank has called it.
  void barrier() const;
  /// Overwrites the tensor with the root's.
  void broadcast(const Tensor& tensor, int root = 0) const;
  /// In place. Terms are taken in rank order, so all ranks get the same bits, on every run. f16 and
  /// bf16 are summed in f32. A mean needs floats, and booleans have just `min` and `max`.
  void all_reduce(const Tensor& tensor, ReduceOp reduction = ReduceOp::sum) const;
  /// Likewise for one number, in f64. It returns the result.
  [[nodiscard]] double all_reduce(double number, ReduceOp reduction = ReduceOp::sum) const;
  /// Copies of each rank's tensor, on the device of this one's. Their shapes may differ.
  std::vector<Tensor> all_gather(const Tensor& tensor) const;

  /// How long this rank waits for others, in one call or at its end. At first it is 30 minutes.
  /// After that, every call throws. This rank's exit then ends the job; if you started MPI
  /// yourself, call MPI_Abort. The timeout cannot end a wait inside NCCL while that first connects
  /// to a peer.
  void set_timeout(double seconds) const;
  double timeout() const;

  /// To other ranks so far, headers included.
  int64_t bytes_sent() const;

  /// Adding it to a checkpoint makes all ranks save and load that together. Slots and tables pass
  /// through rank 0 in pieces of 16 MiB. Each rank gets its own random stream back, and ranks that
  /// the file does not know keep theirs.
  ///
  /// A save first gives all ranks rank 0's buffers and the mean of any stored gradients. If
  /// anything else differs between ranks, it throws on all. Keep what is meant to differ, such as a
  /// Generator for each rank, in a checkpoint of that rank's own.
  void list_state(State& state) const;

 private:
  std::shared_ptr<detail::Link> link_;
};

/// All the ranks that `mpiexec` started, or this one alone without it. It starts MPI if the program
/// has not, and then ends it at exit, once all ranks have got there. The first call shares out each
/// machine's cores among its ranks, as their default `num_threads()`. That is on Linux, where it
/// also undoes Open MPI 4's binding of each rank to one core. A binding that you ask for stays, and
/// so does a count from OMP_NUM_THREADS or `set_num_threads`.
Communicator& world();

}  // namespace dist

namespace detail {
/// Of the handle that `MPI_Comm_c2f` gives.
dist::Communicator copy_of_mpi_communicator(int handle);
}  // namespace detail
}  // namespace reel
