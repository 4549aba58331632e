// Running results, products and sorting.

#include <bit>

#include <reel/kernels/cuda/axis_blocks.h>
#include <reel/kernels/cuda/elements.h>
#include <reel/kernels/formulas/running.h>
#include <reel/kernels/formulas/sort_key.h>
#include <reel/kernels/formulas/wide_product.h>
#include <reel/kernels/scans.h>
#include <reel/tensor/cuda/kernels.h>

namespace reel::detail::gpu {
namespace {

// Calls `body(offset, position)` for a block's elements, or backwards for their mirror images along
// the axis.
template <class Body>
__device__ void walk_block(const AxisBlocks& blocks, const AxisBlocks::Block& block,
                           bool is_backwards, const Body& body) {
  const int64_t start = block.index * kThreadsBlock;
  for (int64_t i = start; i < start + block.count; ++i) {
    const int64_t place = is_backwards ? blocks.size.length - 1 - i : i;
    body(block.first + (place - start) * blocks.size.inner, place);
  }
}

// A *total* stands for a stretch of a line. By default it is that of nothing, and `then` joins it
// to that of the next stretch. A *job* reads each element's total, and writes the running ones.

template <class Number>
struct RunningSum {
  __device__ RunningSum then(const RunningSum& next) const { return {wrapping_sum(sum, next.sum)}; }
  __device__ Number value() const { return sum; }
  __device__ static RunningSum of(Number x) { return {x}; }

  Number sum = 0;
};

struct WrappingProduct {
  __device__ WrappingProduct then(const WrappingProduct& next) const {
    return {product * next.product};
  }
  __device__ uint64_t value() const { return product; }
  __device__ static WrappingProduct of(uint64_t x) { return {x}; }

  uint64_t product = 1;
};

// A block's own product may overflow where no running one does.
struct RunningProduct {
  __device__ RunningProduct then(const RunningProduct& next) const {
    return {product * next.product};
  }
  __device__ double value() const { return product.value(); }
  __device__ static RunningProduct of(double x) { return {WideProduct::of(x)}; }

  WideProduct product;
};

template <class T, class Running>
struct ElementsJob {
  using Total = Running;
  __device__ Total read(int64_t at, int64_t /*place*/) const { return Total::of(x[at]); }
  __device__ void write(int64_t at, int64_t /*place*/, const Total& total) const {
    out.set(at, static_cast<T>(total.value()));
  }

  ElementsIn<T> x;
  ElementsOut<T> out;
};

template <class T>
struct RecordTotal {
  __device__ RecordTotal then(const RecordTotal& next) const {
    return record.yields_to(next.record.value, next.seeks_minimum) ? next : *this;
  }

  RunningRecord<T> record;
  bool seeks_minimum = false;
};

template <class T>
struct RecordsJob {
  using Total = RecordTotal<T>;
  __device__ Total read(int64_t at, int64_t place) const { return {{x[at], place}, seeks_minimum}; }
  __device__ void write(int64_t at, int64_t /*place*/, const Total& total) const {
    out[at] = total.record.place;
  }

  ElementsIn<T> x;
  int64_t* out;
  bool seeks_minimum;
};

// From y to slope y + offset.
struct RunningMap {
  __device__ RunningMap then(const RunningMap& next) const {
    return {product_or_zero(next.slope, slope), product_or_zero(next.slope, offset) + next.offset};
  }

  double slope = 1, offset = 0;
};

template <class T>
struct RecurrenceJob {
  using Total = RunningMap;
  __device__ Total read(int64_t at, int64_t place) const {
    return {arrays.link(at, place), arrays.terms[at]};
  }
  __device__ void write(int64_t at, int64_t place, const Total& total) const {
    arrays.write(at, place, total.offset);
  }

  RecurrenceArrays<T> arrays;
};

template <class Running>
struct BlockTotalsJob {
  using Total = Running;
  __device__ Total read(int64_t at, int64_t /*place*/) const { return totals[at]; }
  __device__ void write(int64_t at, int64_t /*place*/, const Total& total) const {
    totals[at] = total;
  }

  Total* totals;
};

// Each block starts from the running total of the blocks before it.
template <class Job>
void scan_in_blocks(Device device, const Extents& size, bool is_backwards, const Job& job) {
  using Total = typename Job::Total;
  const AxisBlocks blocks(size, kThreadsBlock);
  const bool has_several = size.length > kThreadsBlock;
  const Tensor memory = Tensor::empty(
      {has_several ? blocks.count() : 0, static_cast<int64_t>(sizeof(Total))}, DType::u8, device);
  auto* totals = static_cast<Total*>(memory.output_bytes());
  if (has_several) {
    for_each(device, blocks.count(), [=] __device__(int64_t item) {
      Total total;
      walk_block(blocks, blocks[item], is_backwards,
                 [&](int64_t at, int64_t place) { total = total.then(job.read(at, place)); });
      totals[item] = total;
    });
    scan_in_blocks(device, blocks.extents(), false, BlockTotalsJob<Total>{totals});
  }
  for_each(device, blocks.count(), [=] __device__(int64_t item) {
    const AxisBlocks::Block block = blocks[item];
    Total total = block.index == 0 ? Total{} : totals[item - blocks.size.inner];
    walk_block(blocks, block, is_backwards, [&](int64_t at, int64_t place) {
      total = total.then(job.read(at, place));
      job.write(at, place, total);
    });
  });
}

void cumsum_lines(const Scan& scan, bool is_backwards, const Tensor& sums) {
  visit_computed(scan.x.dtype(), [&]<class T>() {
    using Total = RunningSum<std::conditional_t<std::is_integral_v<T>, T, double>>;
    scan_in_blocks(sums.device(), scan.extents(), is_backwards,
                   ElementsJob<T, Total>{ElementsIn<T>(scan.x), ElementsOut<T>(sums)});
  });
}

void cumprod_lines(const Scan& scan, const Tensor& products) {
  visit_computed(scan.x.dtype(), [&]<class T>() {
    using Total = std::conditional_t<std::is_integral_v<T>, WrappingProduct, RunningProduct>;
    scan_in_blocks(products.device(), scan.extents(), false,
                   ElementsJob<T, Total>{ElementsIn<T>(scan.x), ElementsOut<T>(products)});
  });
}

void find_records_in_lines(const Scan& scan, bool seeks_minimum, const Tensor& positions) {
  visit_computed(scan.x.dtype(), [&]<class T>() {
    scan_in_blocks(positions.device(), scan.extents(), false,
                   RecordsJob<T>{ElementsIn<T>(scan.x), output<int64_t>(positions), seeks_minimum});
  });
}

void recur_along_lines(const Scan& scan, const Tensor& terms, const Tensor& scales,
                       bool is_backwards, const Tensor& out) {
  const Extents size = scan.extents();
  visit_real(out.dtype(), [&]<class T>() {
    const RecurrenceArrays<T> arrays{
        input<T>(scan.x), input<T>(terms), scales.defined() ? input<T>(scales) : nullptr,
        output<T>(out),   size.length,     size.inner,
        is_backwards};
    scan_in_blocks(out.device(), size, is_backwards, RecurrenceJob<T>{arrays});
  });
}

template <class T>
__device__ WideProduct product_of_line(const Team& team, const ElementsIn<T>& x, const Lines& lines,
                                       int64_t line) {
  WideProduct total;
  team.share(lines.length,
             [&](int64_t i) { total = total * WideProduct::of(x[lines.offset_of(line, i)]); });
  return team.reduce(total, [](const WideProduct& a, const WideProduct& b) { return a * b; });
}

template <class T>
void write_line_products(const Tensor& factors, const Lines& lines, T* out) {
  const ElementsIn<T> x(factors);
  for_each_team(factors.device(), lines.count, lines.length,
                [=] __device__(int64_t line, Team team) {
                  const WideProduct total = product_of_line(team, x, lines, line);
                  if (team.rank == 0) out[line] = static_cast<T>(total.value());
                });
}

void multiply_lines(const Scan& scan, const Tensor& products) {
  visit_real(products.dtype(),
             [&]<class T>() { write_line_products(scan.x, scan.lines, output<T>(products)); });
}

template <class T>
void write_other_factors(const Tensor& factors, const Lines& lines, const T* weights,
                         const Tensor& others, const Lines& of_others) {
  const ElementsIn<T> x(factors);
  const ElementsOut<T> out(others);
  for_each_team(
      factors.device(), lines.count, lines.length, [=] __device__(int64_t line, Team team) {
        const WideProduct total = product_of_line(team, x, lines, line);
        const T weight = weights == nullptr ? 1 : weights[line];
        team.share(lines.length, [&](int64_t i) {
          out.set(of_others.offset_of(line, i), total.slope(x[lines.offset_of(line, i)], weight));
        });
      });
}

void multiply_others_in_lines(const Scan& scan, const Tensor& weights, const Tensor& others,
                              const Lines& of_others) {
  visit_real(widened(others.dtype()), [&]<class T>() {
    write_other_factors(scan.x, scan.lines, weights.defined() ? input<T>(weights) : nullptr, others,
                        of_others);
  });
}

// Line after line.
template <class T>
void write_unsigned_keys(const Tensor& values, const Lines& lines, bool descending, int64_t* out) {
  using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;
  const ElementsIn<T> x(values);
  for_each(values.device(), values.numel(), [=] __device__(int64_t i) {
    const Wide each = x[lines.offset_of(i / lines.length, i % lines.length)];
    out[i] = sort_key(each, descending) ^ INT64_MIN;
  });
}

Tensor lines_of(const Tensor& elements, int64_t length) {
  Tensor lines = Tensor::empty_like(elements);
  const auto* from = input<int64_t>(elements);
  auto* out = output<int64_t>(lines);
  for_each(lines.device(), lines.numel(), [=] __device__(int64_t i) { out[i] = from[i] / length; });
  return lines;
}

// Writes the positions from that rank on. All elements are sorted by value, and then stably by
// line.
void sort_from_rank(const Scan& scan, bool descending, int64_t rank, const Tensor& positions,
                    const Lines& of_positions) {
  const int64_t length = scan.lines.length;
  const Tensor keys = Tensor::empty({scan.x.numel()}, DType::i64, scan.x.device());
  visit_computed(scan.x.dtype(), [&]<class T>() {
    write_unsigned_keys<T>(scan.x, scan.lines, descending, output<int64_t>(keys));
  });
  const Tensor by_value = sort_keys(keys, 64).order;
  const auto last_line = static_cast<uint64_t>(scan.lines.count - 1);
  const Tensor by_line = sort_keys(lines_of(by_value, length), std::bit_width(last_line)).order;
  const auto* element_at = input<int64_t>(by_value);
  const auto* place_at = input<int64_t>(by_line);
  auto* out = output<int64_t>(positions);
  for_each(positions.device(), positions.numel(), [=] __device__(int64_t item) {
    const int64_t line = item / of_positions.length;
    const int64_t i = item % of_positions.length;
    out[of_positions.offset_of(line, i)] = element_at[place_at[line * length + rank + i]] % length;
  });
}

void sort_lines(const Scan& scan, bool descending, const Tensor& positions,
                const Lines& of_positions) {
  sort_from_rank(scan, descending, 0, positions, of_positions);
}

void find_rank_in_lines(const Scan& scan, int64_t rank, const Tensor& positions) {
  const Tensor in_a_row = memory_of(positions);
  sort_from_rank(scan, false, rank, in_a_row, {in_a_row, {}, AxisOrder::row_major(1)});
}

}  // namespace

extern const ScanMethod kScanLines{"scan_lines",
                                   nullptr,
                                   cumsum_lines,
                                   cumprod_lines,
                                   find_records_in_lines,
                                   recur_along_lines,
                                   multiply_lines,
                                   multiply_others_in_lines,
                                   sort_lines,
                                   find_rank_in_lines};

}  // namespace reel::detail::gpu
