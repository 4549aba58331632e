// A program as one kernel. A thread takes a pack of neighbours along the grid's last axis. Where
// there are sums it walks on to further ones along the summed axes, and adds their terms into parts
// of its own, which a fold then adds up.

#include <reel/kernels/cuda/interpreter.h>
#include <reel/kernels/programs.h>
#include <reel/tensor/cuda/views.h>

namespace reel::detail::gpu {
namespace {

// Local memory is set aside for all threads that a card can hold, so large programs, and those in
// f64, take single elements.
constexpr int kFewRegisters = 48, kAllRegisters = 2 * kMostInstructions + 8;

// It travels among the kernel's arguments if it fits there, which saves a copy to the card.
template <class Entry, size_t Usual>
class ListArgument {
 public:
  ListArgument(std::span<const Entry> entries, Device device, Tensor& uploaded) {
    if (entries.size() <= Usual) {
      std::ranges::copy(entries, here_.begin());
    } else {
      there_ = input<Entry>(uploaded = upload_table(entries, device));
    }
  }

  __device__ const Entry* data() const { return there_ != nullptr ? there_ : here_.data(); }

 private:
  const Entry* there_ = nullptr;
  std::array<Entry, Usual> here_{};
};

// Along each axis there are `slots` threads. Each takes every such element, or on the last axis
// every such pack, up to `visits` times.
struct GridWalk {
  GridWalk(const ProgramProblem& p, int lanes) : grid(p.grid) {
    constexpr int64_t kEnoughThreads = 1 << 15;
    constexpr int64_t kLeastTerms = 4;
    constexpr int64_t kMostTerms = 16;
    const int last = grid.rank - 1;
    const auto places = [&](int axis) {
      return ceil_div(grid.sizes[axis], axis == last ? lanes : 1);
    };
    const int64_t terms =
        std::clamp<int64_t>(grid.count / lanes / kEnoughThreads, kLeastTerms, kMostTerms);
    visits.fill(1);
    for (const GridArray& write : p.writes) {
      int64_t missing = terms;
      for (int axis = 0; axis <= last; ++axis) {
        if (!write.is_summed_along(axis)) continue;
        visits[axis] = std::max(visits[axis], std::min(missing, places(axis)));
        missing = ceil_div(missing, visits[axis] * (axis == last ? lanes : 1));
      }
    }
    for (int axis = 0; axis <= last; ++axis) {
      slots[axis] = ceil_div(places(axis), visits[axis]);
      threads *= slots[axis];
    }
  }

  Grid grid;
  Strides slots{}, visits;
  int64_t threads = 1;
};

// Where a thread is.
template <int Lanes>
class GridPosition {
 public:
  __device__ GridPosition(const GridWalk& walk, int64_t thread)
      : walk_(walk), last_(walk.grid.rank - 1) {
    for (int axis = last_; axis > 0; --axis) {
      const int64_t outer = thread / walk.slots[axis];
      index_[axis] = slot_[axis] = thread - outer * walk.slots[axis];
      thread = outer;
    }
    index_[0] = slot_[0] = thread;
  }

  __device__ bool advance() {
    for (int axis = last_; axis >= 0; --axis) {
      index_[axis] += walk_.slots[axis];
      if (index_[axis] * (axis == last_ ? Lanes : 1) < walk_.grid.sizes[axis]) {
        moved_axes_ |= 1U << axis;
        return true;
      }
      index_[axis] = slot_[axis];
      moved_axes_ &= ~(1U << axis);
    }
    return false;
  }

  __device__ int count() const {
    const int64_t left = walk_.grid.sizes[last_] - index_[last_] * Lanes;
    return left < Lanes ? static_cast<int>(left) : Lanes;
  }
  __device__ int64_t offset_in(const GridArray& x) const {
    int64_t offset = 0;
    for (int axis = 0; axis <= last_; ++axis) {
      const int64_t element = index_[axis] * (axis == last_ ? Lanes : 1);
      offset += x.strides[axis] * (x.is_summed_along(axis) ? slot_[axis] : element);
    }
    return offset;
  }
  __device__ int64_t lane_stride(const GridArray& x) const { return x.strides[last_]; }
  __device__ bool sums_lanes(const GridArray& x) const { return x.is_summed_along(last_); }
  __device__ bool has_added_to(const GridArray& x) const {
    return (moved_axes_ & x.summed_axes) != 0;
  }

 private:
  const GridWalk& walk_;
  int last_;
  unsigned moved_axes_ = 0;
  Strides slot_, index_;
};

template <class T>
__device__ T element_of(const GridArray& x, int64_t offset) {
  const void* first = x.first;
  if (x.dtype == DType::boolean) return static_cast<const uint8_t*>(first)[offset];
  if (x.dtype == DType::f64) return static_cast<T>(static_cast<const double*>(first)[offset]);
  return load_floats<float>(x.dtype, first, offset, 1)[0];
}

template <class T>
__device__ void set_element(const GridArray& x, int64_t offset, T value) {
  void* first = x.first;
  if (x.dtype == DType::boolean) {
    static_cast<uint8_t*>(first)[offset] = value != 0 ? 1 : 0;
  } else if (x.dtype == DType::f64) {
    static_cast<double*>(first)[offset] = value;
  } else {
    store_floats<float>(x.dtype, first, offset, 1, {{static_cast<float>(value)}});
  }
}

template <class T, int Lanes>
__device__ Register<T, Lanes> load_lanes(const GridArray& x, int64_t offset, int64_t stride,
                                         int count) {
  if constexpr (Lanes == kPack) {
    if (stride == 1 && x.dtype != DType::boolean)
      return {load_floats<T>(x.dtype, x.first, offset, count).elements};
  }
  Register<T, Lanes> value;
  simd::unroll<Lanes>(
      [&](int i) { value.lanes[i] = i < count ? element_of<T>(x, offset + i * stride) : 0; });
  return value;
}

template <class T, int Lanes>
__device__ void store_lanes(const GridArray& x, int64_t offset, int64_t stride, int count,
                            const Register<T, Lanes>& value) {
  if constexpr (Lanes == kPack) {
    if (stride == 1 && x.dtype != DType::boolean)
      return store_floats<T>(x.dtype, x.first, offset, count, {value.lanes});
  }
  simd::unroll<Lanes>([&](int i) {
    if (i < count) set_element(x, offset + i * stride, value.lanes[i]);
  });
}

template <class T, int Lanes, int Registers>
struct ProgramThread {
  __device__ void operator()(int64_t thread) const {
    GridPosition<Lanes> at(walk, thread);
    const auto read = [&](int array) {
      const GridArray& x = arrays.data()[array];
      return load_lanes<T, Lanes>(x, at.offset_in(x), at.lane_stride(x), at.count());
    };
    const auto write = [&](int array, Register<T, Lanes> value) {
      const GridArray& x = arrays.data()[read_count + array];
      const int64_t offset = at.offset_in(x);
      int count = at.count();
      if (at.sums_lanes(x)) {
        simd::unroll<Lanes - 1>([&](int i) {
          if (i + 1 < count) value.lanes[0] += value.lanes[i + 1];
        });
        count = 1;
      }
      if (at.has_added_to(x)) {
        const Register<T, Lanes> sums = load_lanes<T, Lanes>(x, offset, at.lane_stride(x), count);
        simd::unroll<Lanes>([&](int i) { value.lanes[i] += sums.lanes[i]; });
      }
      store_lanes(x, offset, at.lane_stride(x), count, value);
    };
    do {
      interpret<T, Lanes, Registers>(steps.data(), step_count, read, write);
    } while (at.advance());
  }

  GridWalk walk;
  int step_count, read_count;
  ListArgument<Instruction, 96> steps;
  ListArgument<GridArray, 20> arrays;
};

template <class T, int Lanes, int Registers>
void launch_program(const ProgramProblem& p) {
  const GridWalk walk(p, Lanes);
  ScratchVector<GridArray> arrays(p.reads.begin(), p.reads.end());
  ScratchVector<PartialSums> sums;
  for (size_t i = 0; i < p.writes.size(); ++i) {
    arrays.push_back(p.writes[i].summed_axes == 0
                         ? p.writes[i]
                         : sums.emplace_back(p, i, walk.slots, p.computed).array());
  }
  std::array<Tensor, 2> uploaded;
  for_each(p.device, walk.threads,
           ProgramThread<T, Lanes, Registers>{walk,
                                              static_cast<int>(p.schedule.steps.size()),
                                              static_cast<int>(p.reads.size()),
                                              {p.schedule.steps, p.device, uploaded[0]},
                                              {arrays, p.device, uploaded[1]}});
  for (const PartialSums& each : sums) each.finish();
}

void interpret_program(const ProgramProblem& p) {
  const bool is_small = p.schedule.registers <= kFewRegisters;
  if (p.computed == DType::f64) {
    return is_small ? launch_program<double, 1, kFewRegisters>(p)
                    : launch_program<double, 1, kAllRegisters>(p);
  }
  is_small ? launch_program<float, kPack, kFewRegisters>(p)
           : launch_program<float, 1, kAllRegisters>(p);
}

}  // namespace

extern const ProgramMethod kInterpretedProgram{"interpreter", nullptr, interpret_program};

}  // namespace reel::detail::gpu
