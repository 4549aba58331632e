#include <reel/tensor/internal/merge.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/scratch.h>
#include <reel/backend/threads.h>
#include <reel/backend/vector_loops.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/integers.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/norm.h>
#include <reel/tensor/internal/stored_rows.h>
#include <reel/tensor/internal/sums.h>

namespace reel {
namespace detail {
namespace {

// Copies `from` to `to`, in stable order of the `bits` bits of the ids that start at `shift`. Each
// thread takes one chunk; a stable order is unique, so how many there are makes no difference.
void sort_by_digit(const RowRef* from, RowRef* to, int64_t count, int shift, int bits) {
  const int64_t digits = int64_t{1} << bits;
  const int64_t chunks =
      std::clamp<int64_t>(count / (kGrain / 2), 1, stays_on_this_thread ? 1 : num_threads());
  ScratchVector<int64_t> places(chunks * digits);
  // A load may have to wait for the address of each earlier store, so eight rows are read at once.
  const auto for_each_row = [&](const auto& body) {
    parallel_for(chunks, 1, [&](int64_t first, int64_t last) {
      for (int64_t chunk = first; chunk < last; ++chunk) {
        int64_t* const own = places.data() + chunk * digits;
        const RowRef* next = from + count * chunk / chunks;
        const RowRef* const end = from + count * (chunk + 1) / chunks;
        const auto take = [&, shift, mask = digits - 1]<int Rows>() {
          std::array<int64_t, Rows> found;
          simd::unroll<Rows>([&](auto i) { found[i] = next[i].id >> shift & mask; });
          simd::unroll<Rows>([&](auto i) { found[i] = own[found[i]]++; });
          simd::unroll<Rows>([&](auto i) { body(next[i], found[i]); });
          next += Rows;
        };
        while (end - next >= 8) take.template operator()<8>();
        while (next < end) take.template operator()<1>();
      }
    });
  };
  for_each_row([](const RowRef& /*row*/, int64_t /*seen*/) {});
  int64_t next = 0;
  for (int64_t digit = 0; digit < digits; ++digit) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      next += std::exchange(places[chunk * digits + digit], next);
    }
  }
  for_each_row([to](const RowRef& row, int64_t place) { to[place] = row; });
}

// Returns whichever of the two arrays the result ends up in. The ids differ in no more than their
// lowest `id_bits` bits.
const RowRef* sort_by_id(RowRef* rows, RowRef* spare, int64_t count, int id_bits) {
  // Counters for a digit must fit the first-level cache, and be no more than the rows.
  const int widest = std::clamp<int>(std::bit_width(static_cast<uint64_t>(count)) - 1, 3, 11);
  const int64_t passes = ceil_div(id_bits, widest);
  for (int pass = 0; pass < passes; ++pass) {
    const auto bits = static_cast<int>(ceil_div(id_bits, passes));
    sort_by_digit(rows, spare, count, pass * bits, bits);
    std::swap(rows, spare);
  }
  return rows;
}

// Lists the distinct ids and where each starts, and returns how many there are.
int64_t find_groups(std::span<const RowRef> sorted, int64_t* ids, int64_t* starts) {
  int64_t groups = 0;
  int64_t previous = -1;
  for (int64_t i = 0; i < std::ssize(sorted);
       ++i) {  // Without a branch, which could not be predicted.
    starts[groups] = i;
    ids[groups] = sorted[i].id;
    groups += static_cast<int64_t>(std::exchange(previous, sorted[i].id) != sorted[i].id);
  }
  starts[groups] = std::ssize(sorted);
  return groups;
}

int64_t rows_of_all(std::span<const SelectedRows> parts) {
  int64_t count = 0;
  for (const SelectedRows& part : parts) count += part.rows().numel();
  return count;
}

}  // namespace

Merge::Merge(std::span<const SelectedRows> parts)
    : parts_(parts.begin(), parts.end()),
      count_(rows_of_all(parts)),
      references_(2 * count_ + 1),
      starts_(count_ + 1) {
  sorted_.ids = Tensor::empty({count_}, DType::i64, Device::cpu());
  sorted_.sources.reserve(parts.size());
  for (const SelectedRows& part : parts) {
    const PickedRows* picked = picked_.emplace_back(as_picked(part));
    is_scaled_ |= picked != nullptr && picked->factors.defined();
    sorted_.sources.emplace_back(picked != nullptr ? picked->source : part.values());
  }
  if (is_scaled_) sorted_.scaled.reserve(count_);
}

bool Merge::can_wait() const { return !is_scaled_ && std::ranges::count(picked_, nullptr) == 0; }

std::span<const RowRef> Merge::sort_references() const {
  RowRef* next = references_.data();
  uint64_t bits_set = 0;
  uint64_t bits_clear = 0;
  sorted_.scaled.clear();
  for (size_t i = 0; i < parts_.size(); ++i) {
    const PickedRows* picked = picked_[i];
    const RowSource source = sorted_.sources[i];
    const int64_t* picks = picked != nullptr ? ids_of(picked->picks).data() : nullptr;
    const std::span<const int64_t> ids = ids_of(parts_[i].rows());
    for (int64_t row = 0; row < std::ssize(ids); ++row) {
      bits_set |= static_cast<uint64_t>(ids[row]);
      bits_clear |= ~static_cast<uint64_t>(ids[row]);
      next[row] = {ids[row], source[picks != nullptr ? picks[row] : row]};
    }
    for (int64_t row = 0; is_scaled_ && row < std::ssize(ids); ++row) {
      const double factor = picked != nullptr ? factor_at(picked->factors, row) : 1;
      sorted_.scaled.push_back({next[row].data, factor});
      next[row].data = reinterpret_cast<const std::byte*>(&sorted_.scaled.back());
    }
    next += ids.size();
  }
  const auto id_bits = static_cast<int>(std::bit_width(bits_set & bits_clear));
  return {sort_by_id(references_.data(), next, count_, id_bits), static_cast<size_t>(count_)};
}

const Merge::Sorted& Merge::sorted() const {
  const std::scoped_lock lock(mutex_);
  if (sorted_.is_done) return sorted_;
  const SelectedRows& model = parts_[0];
  const std::span<const RowRef> rows = sort_references();
  const int64_t groups = find_groups(rows, sorted_.ids.output_data<int64_t>(), starts_.data());
  sorted_.groups = {
      model.dtype(), row_width(model.shape()), rows, {starts_.data(), starts_.data() + groups + 1}};
  if (can_wait()) {  // No sum is longer than all terms, and no term is longer than all sources.
    Squares squares{};
    for (const PickedRows* picked : picked_) squares += sum_of_squares(picked->source);
    sorted_.is_modest = squares.norm() * count_ < (model.dtype() == DType::f16 ? 0x1p15 : 0x1p29);
  }
  Tensor ids = sorted_.ids.slice(0, 0, groups);
  TensorAccess::freeze(sorted_.ids);
  sorted_.ids = std::move(ids);
  sorted_.is_done = true;
  return sorted_;
}

SelectedRows Merge::sums_as(DType dtype) const {
  const RowGroups& all = groups();
  Shape shape = parts_[0].shape();
  shape[0] = ids().numel();
  Tensor sums = Tensor::empty(shape, dtype, Device::cpu());
  bool are_modest = false;
  if (is_scaled_) {
    ScratchVector<ScaledRow> rows;
    rows.reserve(count_);
    for (const RowRef& row : all.rows)
      rows.push_back(*reinterpret_cast<const ScaledRow*>(row.data));
    sum_scaled_groups_into(sums, all.dtype, rows, all.starts);
  } else {
    are_modest = sum_groups_into(sums, all.dtype, all.rows, all.starts);
  }
  SelectedRows merged(parts_[0].height(), ids(), std::move(sums));
  if (are_modest) StoredRows::note_as_modest(merged);
  return merged;
}

const Merge* as_waiting_merge(const SelectedRows& rows) {
  return dynamic_cast<const Merge*>(StoredRows::recipe(rows));
}

// One that is long enough to keep all threads busy is left to sort by itself.
void sort_side_by_side(std::span<const Merge* const> merges) {
  constexpr int64_t kLong = 8 * kGrain;
  int64_t terms = 0;
  for (const Merge* merge : merges) terms += merge->terms() < kLong ? merge->terms() : 0;
  if (merges.size() < 2 || terms < kGrain / 2) return;
  parallel_for(std::ssize(merges), 1, [&](int64_t begin, int64_t end) {
    for (const Merge* merge : merges.subspan(begin, end - begin)) {
      if (merge->terms() < kLong) merge->ids();
    }
  });
}

SelectedRows merge_as(DType dtype, std::span<const SelectedRows> parts) {
  REEL_ON_GPU(parts[0]) return gpu::merge_as(dtype, parts);
  auto merge = std::make_unique<const Merge>(parts);
  if (dtype != parts[0].dtype() || !merge->can_wait()) return merge->sums_as(dtype);
  return StoredRows::by_recipe(parts[0].height(), as_picked(parts[0])->source, std::move(merge),
                               /*is_merged=*/true);
}

}  // namespace detail

SelectedRows merge_rows(std::span<const SelectedRows> parts) {
  if (parts.empty()) detail::fail("merge_rows: there are no parts; it needs at least one");
  const SelectedRows& first = parts[0];
  for (const SelectedRows& part : parts) {
    if (part.shape() != first.shape() || part.dtype() != first.dtype() ||
        part.device() != first.device()) {
      detail::fail("merge_rows: got {} {} on {} after {} {} on {}; all parts must be alike",
                   part.dtype(), part.shape(), part.device(), first.dtype(), first.shape(),
                   first.device());
    }
  }
  return detail::merge_as(first.dtype(), parts);
}

}  // namespace reel
