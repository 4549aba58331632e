// Programs on any strides and dtypes, with sums. One axis of the grid is cut, by shape alone, into
// *boxes* that threads take whole. A sum along that axis has a part for each box.

#include <reel/backend/cpu/parallel.h>
#include <reel/kernels/cpu/blocks.h>
#include <reel/kernels/cpu/program_steps.h>

namespace reel::detail::cpu {
namespace {

int64_t terms_in_each_sum(const Grid& grid, const GridArray& write) {
  int64_t terms = 1;
  for (int axis = 0; axis < grid.rank; ++axis)
    terms *= write.is_summed_along(axis) ? grid.sizes[axis] : 1;
  return terms;
}

struct GridCut {
  int axis = 0;
  int64_t boxes = 1;
};

// The outermost that gives enough boxes, where the parts of a sum stay far smaller than its terms.
GridCut cut_for(const ProgramProblem& p) {
  constexpr int64_t kMostBoxes = 256;
  constexpr int64_t kEnoughBoxes = 16;
  constexpr int64_t kLeastRun = 256;
  constexpr int64_t kLeastTerms = 32;
  const Grid& grid = p.grid;
  const int64_t wanted =
      std::min(grid.count / grain_for(std::ssize(p.schedule.steps) / 2), kMostBoxes);
  GridCut best;
  for (int axis = 0; axis < grid.rank && best.boxes < std::min(wanted, kEnoughBoxes); ++axis) {
    int64_t boxes = std::min(wanted, grid.sizes[axis] / (axis + 1 == grid.rank ? kLeastRun : 1));
    for (const GridArray& write : p.writes) {
      if (write.is_summed_along(axis))
        boxes = std::min(boxes, terms_in_each_sum(grid, write) / kLeastTerms);
    }
    if (boxes > best.boxes) best = {axis, static_cast<int64_t>(std::bit_floor<uint64_t>(boxes))};
  }
  return best;
}

// The boxes of one thread.
class BoxRunner {
 public:
  BoxRunner(const ProgramProblem& problem, GridCut cut, std::span<const GridArray> writes)
      : p_(problem),
        cut_(cut),
        writes_(writes),
        longest_(longest_block()),
        steps_(problem, longest_),
        readers_(problem.reads.size()),
        writers_(writes.size()) {}

  void run(int64_t box) {
    Shape shape(std::span(p_.grid.sizes).first(p_.grid.rank));
    const int64_t start = start_of(box);
    shape[cut_.axis] = start_of(box + 1) - start;
    for (size_t i = 0; i < readers_.size(); ++i)
      readers_[i].open(places_in(shape, p_.reads[i], start), p_.computed, /*takes_numbers=*/true);
    for (size_t i = 0; i < writers_.size(); ++i) {
      const int64_t own = writes_[i].is_summed_along(cut_.axis) ? box : start;
      writers_[i].open(places_in(shape, writes_[i], own), p_.computed);
    }

    // A block is a piece of a long run, which needs no gathering, or else whole runs.
    const int64_t count = shape.numel();
    const int64_t run = shape[-1];
    const int64_t stretch = is_transposed_ || run < kLongRun ? longest_ / run * run : 0;
    const int64_t span = std::max(stretch, run);
    for (int64_t first = 0; first < count; first += span) {
      const int64_t end = std::min(first + span, count);
      for (int64_t position = first; position < end; position += longest_)
        run_block(position, std::min(longest_, end - position));
    }
  }

 private:
  static constexpr int64_t kLongRun = 256;

  int64_t start_of(int64_t box) const {
    const int64_t size = p_.grid.sizes[cut_.axis];
    const int64_t start = size / cut_.boxes * box + size % cut_.boxes * box / cut_.boxes;
    return cut_.axis + 1 == p_.grid.rank && box < cut_.boxes ? start / 16 * 16 : start;
  }

  // A transposed array is gathered many runs at a time, as far as the second-level cache allows.
  int64_t longest_block() {
    const Shape shape(std::span(p_.grid.sizes).first(p_.grid.rank));
    const int64_t usual = usual_block(p_, kMapBlockBytes);
    int64_t length = usual;
    for (const GridArray& read : p_.reads) {
      const Layout layout(shape, read.strides);
      if (!layout.is_transposed()) continue;
      is_transposed_ = true;
      length = std::min(best_block(layout, usual), 32 * usual);
    }
    return std::min(length, p_.grid.count);
  }

  BlockPlaces places_in(const Shape& shape, GridArray array, int64_t start) const {
    array.first += start * array.strides[cut_.axis] * static_cast<int64_t>(size_of(array.dtype));
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (array.is_summed_along(axis)) array.strides[axis] = 0;
    }
    return {array.first, array.dtype, {shape, array.strides}};
  }

  void run_block(int64_t position, int64_t count) {
    steps_.run(
        count, [&](size_t i) { return readers_[i].read(position, count); },
        [&](size_t i, const auto& compute) {
          if (writes_[i].summed_axes != 0) return writers_[i].add(position, count, compute);
          writers_[i].write(position, count, compute);
        });
  }

  const ProgramProblem& p_;
  GridCut cut_;
  std::span<const GridArray> writes_;
  bool is_transposed_ = false;
  int64_t longest_;
  ProgramSteps steps_;
  ScratchVector<BlockReader> readers_;
  ScratchVector<BlockWriter> writers_;
};

void run_program_in_boxes(const ProgramProblem& p) {
  constexpr int64_t kFewTerms = 16;  // More are added in f64, since they come one after another.
  const GridCut cut = cut_for(p);
  Strides parts;
  parts.fill(1);
  parts[cut.axis] = cut.boxes;
  ScratchVector<GridArray> writes(p.writes.begin(), p.writes.end());
  ScratchVector<PartialSums> sums;
  for (size_t i = 0; i < writes.size(); ++i) {
    if (writes[i].summed_axes == 0) continue;
    const bool are_few = terms_in_each_sum(p.grid, writes[i]) <= kFewTerms;
    sums.emplace_back(p, i, parts, are_few ? p.computed : DType::f64).values().fill(0);
    writes[i] = sums.back().array();
  }
  parallel_for(cut.boxes, 1, [&](int64_t begin, int64_t end) {
    BoxRunner runner(p, cut, writes);
    for (int64_t box = begin; box < end; ++box) runner.run(box);
  });
  for (const PartialSums& each : sums) each.finish();
}

}  // namespace

extern const ProgramMethod kProgramInBoxes{"boxes", nullptr, run_program_in_boxes};

}  // namespace reel::detail::cpu
