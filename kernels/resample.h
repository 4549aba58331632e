#pragma once

#include <reel/kernels/images.h>
#include <reel/kernels/method.h>
#include <reel/tensor/internal/shapes.h>

// Resampling of images, one axis after another. Along an axis, each result is a weighted sum of a
// few sources. Its gradient is the same problem with the taps transposed.
namespace reel::detail {

struct Tap {
  int64_t source;
  double weight;
};

/// A sparse matrix [results, sources], row by row. No weight is 0, so an infinity or a NaN reaches
/// only the results that it has a share in.
struct Taps {
  int64_t results() const { return std::ssize(starts) - 1; }
  bool is_identity() const;
  Taps transposed() const;

  /// To the result that is being listed. Its sources come in order, and may repeat.
  void add(int64_t source, double weight);
  void end_result() { starts.push_back(std::ssize(list)); }

  int64_t sources = 0;
  ScratchVector<int64_t> starts = {0};  ///< Of each result in the list, and then its length.
  ScratchVector<Tap> list = {};
};

/// The memory of x is `extents`, and that of y the same with the taps' results in the middle. Both
/// are f32, f16 or bf16, or both f64. Neither is empty.
struct ResampleProblem {
  const Taps& taps;
  Extents extents;
  Tensor x, y;
};

struct ResampleMethod {
  const char* name;
  bool (*takes)(const ResampleProblem& problem);
  void (*run)(const ResampleProblem& problem);
};
template <>
Methods<ResampleMethod> methods_on(Device device);

/// Of floats [N, C, ...] with any strides, and taps for each further axis. The result is new memory
/// in `format`, and is rounded once.
Tensor resample(const Tensor& x, std::span<const Taps> axes, MemoryFormat format);

}  // namespace reel::detail
