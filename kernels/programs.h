#pragma once

#include <span>

#include <reel/kernels/method.h>
#include <reel/kernels/schedule.h>
#include <reel/tensor/internal/order.h>

// The family that runs a whole element-wise program in one pass over memory.
namespace reel::detail {

/// A tensor, or a slice of one: the elements of `shape` from `offset` on, at the tensor's strides.
struct Stretch {
  const Tensor* tensor;
  const Shape* shape;
  int64_t offset = 0;
};

/// Runs it for each element of `shape`, in that order of axes. The stretches are those that it
/// reads and then those that it writes. All broadcast to the shape, and hold floats or booleans.
/// One that is written and is smaller gets the sums over the axes that it would be stretched along;
/// their bits do not depend on the thread count.
void run_program(const Schedule& schedule, DType computed, const Shape& shape,
                 const AxisOrder& order, std::span<const Stretch> stretches);

/// The elements to go through, row-major. Neighbouring axes are merged where all arrays allow it.
struct Grid {
  int rank = 0;
  int64_t count = 1;
  Strides sizes;
};

/// A stretch, along a grid's axes.
struct GridArray {
  constexpr bool is_summed_along(int axis) const { return (summed_axes >> axis & 1) != 0; }

  std::byte* first;
  DType dtype;
  uint8_t summed_axes;  ///< A bit for each.
  Strides strides;
};

/// The grid is not empty.
struct ProgramProblem {
  const Schedule& schedule;
  DType computed;
  Device device;
  const Grid& grid;
  std::span<const GridArray> reads, writes;
  std::span<const Stretch> written;
};

/// What a method adds the terms of a summed write into. Work that runs at once has separate
/// *parts*, so nothing is added atomically.
class PartialSums {
 public:
  /// With that many parts along each summed axis. They are uninitialized.
  PartialSums(const ProgramProblem& problem, size_t write, const Strides& parts, DType dtype);

  const Tensor& values() const { return values_; }
  /// Along a summed axis, its stride leads from part to part.
  GridArray array() const;
  /// Adds up the parts into the write.
  void finish() const;

 private:
  const ProgramProblem* problem_;
  size_t write_;
  Tensor values_;
};

struct ProgramMethod {
  const char* name;
  bool (*takes)(const ProgramProblem& problem);
  void (*run)(const ProgramProblem& problem);
};
template <>
Methods<ProgramMethod> methods_on(Device device);

}  // namespace reel::detail
