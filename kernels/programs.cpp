#include <reel/kernels/programs.h>

#include <algorithm>

#include <reel/kernels/folds.h>
#include <reel/tensor/internal/access.h>

namespace reel::detail {

namespace cpu {
extern const ProgramMethod kFlatProgram, kProgramInBoxes;
}
namespace gpu {
extern const ProgramMethod kInterpretedProgram;
}

template <>
Methods<ProgramMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kInterpretedProgram>;
  }
  return kMethodList<cpu::kFlatProgram, cpu::kProgramInBoxes>;
}

namespace {

Tensor view_of(const Stretch& x, const Shape& shape, std::span<const int64_t> steps) {
  Strides strides{};
  std::ranges::copy(steps, strides.begin());
  return TensorAccess::view(*x.tensor, shape, strides, x.offset);
}

// Its stride along the axis that has this many others after it, or 0 if it is stretched there.
int64_t stride_from_end(const Stretch& x, int after) {
  const int axis = x.shape->rank() - 1 - after;
  return axis < 0 || x.shape->begin()[axis] == 1 ? 0 : x.tensor->strides()[axis];
}

Grid lay_out(const Shape& shape, const AxisOrder& order, std::span<const Stretch> stretches,
             size_t read_count, std::span<GridArray> arrays) {
  Grid grid;
  for (int place = 0; place < shape.rank(); ++place) {
    const int64_t size = shape.begin()[order[place]];
    if (size == 1) continue;
    bool merges = grid.rank > 0;
    for (size_t i = 0; i < arrays.size(); ++i) {
      Strides& strides = arrays[i].strides;
      strides[grid.rank] = stride_from_end(stretches[i], shape.rank() - 1 - order[place]);
      merges = merges && strides[grid.rank - 1] == size * strides[grid.rank];
    }
    if (merges) {
      for (GridArray& array : arrays) array.strides[grid.rank - 1] = array.strides[grid.rank];
      grid.sizes[grid.rank - 1] *= size;
    } else {
      grid.sizes[grid.rank++] = size;
    }
    grid.count *= size;
  }
  if (grid.rank == 0) {
    grid.sizes[grid.rank++] = 1;
    for (GridArray& array : arrays) array.strides[0] = 1;
  }

  for (size_t i = 0; i < arrays.size(); ++i) {
    const Tensor& x = *stretches[i].tensor;
    GridArray& array = arrays[i];
    array.dtype = x.dtype();
    array.first = static_cast<std::byte*>(const_cast<void*>(x.raw_data())) +
                  stretches[i].offset * static_cast<int64_t>(size_of(x.dtype()));
    array.summed_axes = 0;
    for (int axis = 0; i >= read_count && axis < grid.rank; ++axis)
      array.summed_axes |= array.strides[axis] == 0 ? 1 << axis : 0;
  }
  return grid;
}

}  // namespace

void run_program(const Schedule& schedule, DType computed, const Shape& shape,
                 const AxisOrder& order, std::span<const Stretch> stretches) {
  const size_t read_count = schedule.reads.size();
  const std::span<const Stretch> writes = stretches.subspan(read_count);
  if (std::ranges::find(shape, 0) != shape.end()) {
    for (const Stretch& sums : writes) view_of(sums, *sums.shape, sums.tensor->strides()).fill(0);
    return;
  }
  const ScratchArray<GridArray> room(std::ssize(stretches));
  const std::span arrays(room.data(), stretches.size());
  const Grid grid = lay_out(shape, order, stretches, read_count, arrays);
  const Device device = writes[0].tensor->device();
  const ProgramProblem problem{
      schedule, computed, device, grid, arrays.first(read_count), arrays.last(writes.size()),
      writes};
  choose_method<ProgramMethod>(device, problem).run(problem);
}

PartialSums::PartialSums(const ProgramProblem& problem, size_t write, const Strides& parts,
                         DType dtype)
    : problem_(&problem), write_(write) {
  Shape shape;
  for (int axis = 0; axis < problem.grid.rank; ++axis) {
    shape.push_back(problem.writes[write].is_summed_along(axis) ? parts[axis]
                                                                : problem.grid.sizes[axis]);
  }
  values_ = Tensor::empty(shape, dtype, problem.device);
}

GridArray PartialSums::array() const {
  GridArray array{static_cast<std::byte*>(values_.output_bytes()),
                  values_.dtype(),
                  problem_->writes[write_].summed_axes,
                  {}};
  std::ranges::copy(values_.strides(), array.strides.begin());
  return array;
}

void PartialSums::finish() const {
  const GridArray& write = problem_->writes[write_];
  Shape shape = values_.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (write.is_summed_along(axis)) shape[axis] = 1;
  }
  view_of(problem_->written[write_], shape, std::span(write.strides).first(shape.rank()))
      .copy_from(shape == values_.shape() ? values_
                                          : fold(Fold::sum, values_, write.summed_axes, shape));
}

}  // namespace reel::detail
