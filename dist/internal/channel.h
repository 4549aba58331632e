#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <reel/base/internal/mutex.h>
#include <reel/tensor/tensor.h>

namespace reel::detail {

using Words = std::shared_ptr<const std::vector<int64_t>>;

/// All of Reel's use of MPI: messages between two ranks, which arrive in order. Starting one does
/// not wait, and its memory is held until it is done.
class Channel {
 public:
  /// Starts MPI if nobody has.
  static std::unique_ptr<Channel> world();
  /// Ends MPI if `world` started it, unless a channel was abandoned: that would wait for ever, and
  /// without it `mpiexec` ends the job.
  static void end_mpi() noexcept;
  /// Of the handle that `MPI_Comm_c2f` gives.
  static std::unique_ptr<Channel> copy_of(int handle);
  /// False once the program has ended MPI.
  static bool is_mpi_running();
  static bool allows_threads();

  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// False in a child of `fork`, which must leave it alone.
  bool is_in_its_process() const { return origin_.is_this_process(); }
  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Among the ranks below `count`; the others get null. All call it.
  std::unique_ptr<Channel> among_first(int count) const;

  void send_header(int peer, Words words);
  /// Null if the next one has not begun to arrive.
  Words receive_header(int peer);
  /// Of contiguous tensors on the CPU.
  void send(int peer, const Tensor& tensor);
  void receive(int peer, const Tensor& tensor);

  /// Moves messages along, and returns the peers that have unfinished ones, in order.
  std::vector<int> busy_peers();
  /// Whether a header from that peer was unfinished then.
  bool is_receiving(int peer) const;
  /// For when a peer will never answer.
  void abandon();

 private:
  struct Mpi;
  explicit Channel(std::unique_ptr<Mpi> mpi);

  std::unique_ptr<Mpi> mpi_;
  Origin origin_;
  int rank_ = 0, size_ = 1;
};

}  // namespace reel::detail
