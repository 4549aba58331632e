#pragma once

#include <span>

#include <reel/kernels/method.h>
#include <reel/tensor/tensor.h>

// The fused gates of recurrent cells, as formulas/gates.h defines them. They have kernels of their
// own because `fuse` records on every call, which shows in an LSTM's step at batch 1.
namespace reel::detail {

inline constexpr size_t kMostGateTensors = 4;

/// The tensors are contiguous, with the same rows. They are all f64, or else of any other floats.
struct GateProblem {
  bool is_lstm, is_backward;
  std::span<const Tensor> read, written;

  /// The last that is written is a state, or the gradient of one.
  int64_t width() const { return written.back().shape()[-1]; }
  int64_t rows() const { return written.back().numel() / width(); }
};

struct GateMethod {
  const char* name;
  bool (*takes)(const GateProblem& problem);
  void (*run)(const GateProblem& problem);
};
template <>
Methods<GateMethod> methods_on(Device device);

void run_gates(const GateProblem& problem);

}  // namespace reel::detail
