// As on the CPU, every sum is a left fold, so the two give the same bits.

#include <reel/backend/internal/squares.h>
#include <reel/backend/internal/visit.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/cuda/octet_views.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/stored_rows.h>

namespace reel::detail::gpu {
namespace {

// The sum so far, and the eight terms that the sorted accumulator lets wait.
constexpr size_t kTermsPerLaunch = 9;

void sum_octets(const Tensor& out, std::span<const Operand> given) {
  std::array<OctetOperand, kTermsPerLaunch> terms;
  const size_t listed = given.size();
  for (size_t i = 0; i < listed; ++i) terms[i] = {given[i], out.shape()};
  const OctetsOut sums(out);
  for_each(out.device(), out.numel() / kOctet, [=] __device__(int64_t item) {
    const auto octet = static_cast<uint32_t>(item);
    const OctetBits first = terms[0].fetch(octet);
    OctetBits next = terms[1].fetch(octet);
    Octet total = first.floats();
    for (size_t i = 1; i < listed; ++i) {
      const OctetBits term = next;
      if (i + 1 < listed) next = terms[i + 1].fetch(octet);
      total = total + term.floats();
    }
    sums.set(item * kOctet, total);
  });
}

template <class T>
void sum_terms(const Tensor& out, const Tensor& first, std::span<const Tensor* const> rest) {
  std::array<Tensor, kTermsPerLaunch> readable;
  std::array<Operand, kTermsPerLaunch> operands;
  const size_t listed = 1 + rest.size();
  for (size_t i = 0; i < listed; ++i) {
    const Tensor& term = i == 0 ? first : *rest[i - 1];
    readable[i] = widened(term.dtype()) == dtype_of<T>() ? term : term.to(dtype_of<T>());
    operands[i] = readable[i];
  }
  const std::span<const Operand> given(operands.data(), listed);
  if (is_best_in_octets(out, given)) return sum_octets(out, given);
  std::array<Floats<T>, kTermsPerLaunch> terms;
  for (size_t i = 0; i < listed; ++i) terms[i] = {given[i], out.shape()};
  void* sums = out.output_bytes();
  const DType dtype = out.dtype();
  for_each_pack(out.device(), out.numel(), [=] __device__(int64_t position, int count) {
    Pack<T> total = terms[0].at(position, count);
    for (size_t i = 1; i < listed; ++i) total = total + terms[i].at(position, count);
    store_floats(dtype, sums, position, count, total);
  });
}

template <class T>
void add_rows(const Tensor& total, const Tensor& listed, const Tensor& rows) {
  const void* values = rows.raw_data();
  const DType dtype = rows.dtype();
  const RowPacks packs(row_width(total.shape()));
  const int64_t height = total.shape()[0];
  const auto* ids = input<int64_t>(listed);
  T* table = output<T>(total);
  for_each(total.device(), packs.count_for(listed.numel()), [=] __device__(int64_t pack) {
    const RowPacks::Place at = packs[pack];
    if (ids[at.row] == height) return;
    T* sum = table + ids[at.row] * packs.width() + at.column;
    store(sum, at.count,
          load(sum, at.count) +
              load_floats<T>(dtype, values, at.row * packs.width() + at.column, at.count));
  });
}

// As f64 [blocks, 3].
template <class T>
Tensor squares_of_blocks(const Tensor& values) {
  constexpr int64_t kBlock = 1 << 16;
  const int64_t size = values.numel();
  Tensor sums = Tensor::empty({ceil_div(size, kBlock), 3}, DType::f64, values.device());
  const T* x = input<T>(values);
  auto* out = output<Squares>(sums);
  for_each_team(values.device(), sums.shape()[0], size, [=] __device__(int64_t block, Team team) {
    const int64_t first = block * kBlock;
    const Squares total = team.sum(size - first < kBlock ? size - first : kBlock,
                                   [&](int64_t i) { return Squares::of(x[first + i]); });
    if (team.rank == 0) out[block] = total;
  });
  return sums;
}

}  // namespace

void sum_into(const Tensor& out, std::span<const Tensor* const> terms) {
  // Between launches, the sum so far stays wide.
  const DType wide = widened(out.dtype());
  const Tensor partial = out.dtype() == wide || terms.size() <= kTermsPerLaunch
                             ? out
                             : Tensor::empty(out.shape(), wide, out.device());
  const Tensor* total = terms[0];
  terms = terms.subspan(1);
  do {
    const size_t count = std::min(terms.size(), kTermsPerLaunch - 1);
    const Tensor& sum = count == terms.size() ? out : partial;
    visit_real(wide, [&]<class T>() { sum_terms<T>(sum, *total, terms.first(count)); });
    total = &sum;
    terms = terms.subspan(count);
  } while (!terms.empty());
}

void add_merged_rows_into(const Tensor& total, const SelectedRows& merged) {
  const Tensor values = StoredRows::values(merged).contiguous();
  visit_real(total.dtype(),
             [&]<class T>() { add_rows<T>(total, StoredRows::ids(merged), values); });
}

Squares sum_of_squares(const Tensor& values) {
  const Tensor wide = values.to(widened(values.dtype())).contiguous();
  const Tensor sums = visit_real(wide.dtype(), [&]<class T>() {
                        return squares_of_blocks<T>(wide);
                      }).to(Device::cpu());
  Squares total{};
  for (const Squares& block : std::span(input<Squares>(sums), sums.shape()[0])) total += block;
  return total;
}

}  // namespace reel::detail::gpu
