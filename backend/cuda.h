#pragma once

#include <memory>
#include <string>

#include <reel/backend/device.h>

// Control over GPUs that a plain training loop does not need. Whatever takes a device throws unless
// it is a GPU that exists.
//
// CUDA cannot be used before `main` starts, so neither can tensors on a GPU. Reel leaves the CUDA
// runtime's current device set to the last one that it used. One optimizer may hold parameters on
// several devices, and files are always read to the CPU.
//
// What waits. A warm training step only queues work, and allocates nothing from the driver. The
// host waits when it reads a value, in `item`, `to_vector`, printing, a copy to the CPU,
// `grad_norm`, a checkpoint or `synchronize`. These read values too:
//
//   - a step with OnNonFinite::skip or a LossScaler, on several devices, with a rule on whole
//     tensors, or with a clip, regularizer or norm-taking rule of your own
//   - clip_gradients, LBFGS, and StepInBackward at the end of each step
//   - under a LossScaler, a gradient hook or set_grad
//   - under DataParallel, a pass after a first, sparse or otherwise unusual step
//   - hooks::require_finite, Statistics, anomaly detection and a trace's records()
//   - EventLog's histogram and image, and log_gradients at the steps that it logs
//   - rows() and values() of merged selected rows, and ops on a sparse variable
//   - ops whose result's size depends on values: a mask as an index, masked_select, nonzero,
//     masked_scatter, unique, bincount, and one_hot without a count of classes
//   - embedding_bag, repeat_interleave and ctc_loss, for ids, offsets, counts or lengths on the GPU
//   - ops that check their arguments' values: bernoulli, multinomial, binary_cross_entropy, the
//     distributions and integer division
//   - the factorizations, except qr and logdet; their derivatives do not wait
//   - BatchNorm without a momentum
//   - dropping the last handle of borrowed memory that has a release, as from DLPack
//
// Late errors. An id out of range among ids on the GPU, and a step that meets NaN or an infinity,
// are thrown by the next read from that GPU, even if the optimizer has ended. A later step throws
// the error if it has arrived by then. Until it is thrown, a bad id counts as 0, and no optimizer
// changes anything on that GPU. Steps that were dropped for this reason do not count, in schedules
// either. Ids on the CPU are checked at once.
//
// Numbers. Results repeat bit for bit on one card with one version of NVIDIA's libraries, though a
// view at another offset may give other bits. The libraries' algorithms are chosen by heuristics,
// and never by timing. Uniform draws, dropout masks, and sums and merges of gradients have the
// CPU's bits, and the rest agree to rounding. Unlike on the CPU, an update does not flush denormal
// numbers. cuDNN rounds to f16 or bf16 in three places where the CPU does not: attention's weights,
// a convolution's result before its bias is added, and a convolution's gradients before they reach
// an f32 weight or input.
//
// Memory. Freed memory is cached and reused without waiting. When a GPU runs out, Reel empties the
// cache and tries again before it throws. With REEL_CUDA_CACHE=0 in the environment nothing is
// cached, which lets compute-sanitizer see stray accesses. Some ops need more than their results:
//
//   - A product takes up to 32 MiB of workspace.
//   - Without cuDNN, a convolution lays out up to 2^26 elements of patches, or one image's if that
//     is more, and attention holds the weights of 64 to 256 queries of all heads.
//   - Attention without cuDNN, the norm of a single gradient, the sums of the scatters,
//     searchsorted and histc work on f32 copies of f16 and bf16.
//   - A merged sparse gradient keeps room for each row that went into it, up to the table's height.
namespace reel {
namespace detail::gpu {
struct Queue;
class Marker;
}  // namespace detail::gpu

namespace cuda {

/// 0 without a driver, and in a build without CUDA.
int device_count();
/// The card's own, such as "NVIDIA H100".
std::string name(Device device);

/// Whether products of f32 may round their operands to 10 bits of fraction, which tensor cores
/// need. It holds for all threads, and is off at first.
void set_tf32(bool is_allowed);
bool tf32();

/// Whether cuDNN must give the same bits in every run. It holds for all threads, and starts on.
/// Without it, the gradients of attention and convolutions take less time and memory. With it,
/// attention's backward needs two bytes for each score, and takes 2^27 scores at a time, or one
/// head's if that is more. A head with 2^31 scores then goes to the general kernels.
void set_repeatable(bool is_required);
bool repeatable();

/// A point in a stream's work. Copies are the same event.
class Event {
 public:
  /// After all that this thread's current stream on the device has been given so far.
  explicit Event(Device device);

  /// Whether that work has ended. It does not wait.
  bool is_done() const;
  /// The host waits until it has.
  void synchronize() const;
  /// By the card's clock. It waits for both events, which are on one device.
  double seconds_since(const Event& earlier) const;

 private:
  friend class Stream;
  std::shared_ptr<const detail::gpu::Marker> marker_;
};

/// A queue of work on one GPU. Work on different streams runs in any order, so a stream must `wait`
/// for whatever made its inputs. Copies are the same stream.
class Stream {
 public:
  /// One that is not in use, and does not wait for the default stream.
  explicit Stream(Device device);
  /// That of this thread's innermost `StreamScope` for the device, or else CUDA's default stream.
  static Stream current(Device device);

  /// The GPU that runs its work.
  Device device() const;
  /// Its `cudaStream_t`, for kernels of your own.
  void* handle() const;
  /// Its later work starts once the event is done. The host does not wait.
  void wait(const Event& event) const;
  /// The host waits for all the work that it has been given so far.
  void synchronize() const;

 private:
  friend detail::gpu::Queue;
  explicit Stream(std::shared_ptr<detail::gpu::Queue> queue) : queue_(std::move(queue)) {}

  std::shared_ptr<detail::gpu::Queue> queue_;
};

/// While it lives, this thread's work for that stream's device goes to the stream. A tensor's
/// memory is reused after the work of two streams: the one that was current when it was allocated,
/// and the one that is current when it is freed. Keep it alive while any other uses it.
///
/// A backward pass uses the streams that are current when it runs, and a loader's prefetching uses
/// those that were current when its loop began.
class StreamScope {
 public:
  [[nodiscard]] explicit StreamScope(Stream stream, detail::Statement&& statement = {});
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  friend class Stream;

  detail::Named named_;
  Stream stream_;
  [[maybe_unused]] const StreamScope* outer_ = nullptr;
};

}  // namespace cuda
}  // namespace reel
