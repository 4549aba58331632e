// Merging selected rows: a stable radix sort of references to the rows, then one sum for each id.

#include <algorithm>
#include <bit>
#include <cmath>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/scratch.h>
#include <reel/backend/threads.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/integers.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/norm.h>
#include <reel/tensor/internal/row_recipe.h>
#include <reel/tensor/internal/stored_rows.h>
#include <reel/tensor/internal/sums.h>

namespace reel {
namespace detail {
namespace {

// Copies `from` to `to`, in stable order of the `bits` bits of the ids that start at `shift`. Each
// thread takes one chunk; a stable order is unique, so how many there are makes no difference.
void sort_by_digit(const RowRef* from, RowRef* to, int64_t count, int shift, int bits) {
  const int64_t digits = int64_t{1} << bits;
  const int64_t chunks = std::clamp<int64_t>(count / (kGrain / 2), 1, num_threads());
  ScratchVector<int64_t> places(chunks * digits);
  const auto for_each_row = [&](const auto& body) {
    parallel_for(chunks, 1, [&](int64_t first, int64_t last) {
      for (int64_t chunk = first; chunk < last; ++chunk) {
        int64_t* own = places.data() + chunk * digits;
        for (const RowRef row :
             std::span(from + count * chunk / chunks, from + count * (chunk + 1) / chunks)) {
          body(row, own[(row.id >> shift) & (digits - 1)]);
        }
      }
    });
  };
  for_each_row([](const RowRef& /*row*/, int64_t& seen) { ++seen; });
  int64_t next = 0;
  for (int64_t digit = 0; digit < digits; ++digit) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      next += std::exchange(places[chunk * digits + digit], next);
    }
  }
  for_each_row([to](const RowRef& row, int64_t& place) { to[place++] = row; });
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

// Lists where each id starts, and returns the ids.
Tensor find_groups(std::span<const RowRef> sorted, int64_t* starts) {
  const int64_t count = std::ssize(sorted);
  int64_t groups = 0;
  int64_t previous = -1;
  for (int64_t i = 0; i < count; ++i) {  // Without a branch, which could not be predicted.
    starts[groups] = i;
    groups += static_cast<int64_t>(std::exchange(previous, sorted[i].id) != sorted[i].id);
  }
  starts[groups] = count;
  Tensor ids = Tensor::empty({groups}, DType::i64, Device::cpu());
  std::transform(starts, starts + groups, ids.output_data<int64_t>(),
                 [&](int64_t start) { return sorted[start].id; });
  TensorAccess::freeze(ids);
  return ids;
}

class Merge {
 public:
  explicit Merge(std::span<const SelectedRows> parts) : parts_(parts) {
    for (const SelectedRows& part : parts) {
      const RowRecipe* recipe = StoredRows::recipe(part);
      recipes_.push_back(recipe != nullptr && !recipe->is_a_merge() ? recipe : nullptr);
      is_scaled_ |= recipes_.back() != nullptr && recipe->factors.defined();
      count_ += part.rows().numel();
    }
    sort();
    starts_ = Tensor::empty({count_ + 1}, DType::i64, Device::cpu());
    ids_ = find_groups(sorted_, starts_.output_data<int64_t>());
  }

  SelectedRows as(DType dtype) const {
    const SelectedRows& model = parts_[0];
    const RowGroups groups{model.dtype(), row_width(model.shape()), sorted_,
                           ids_of(starts_).first(ids_.numel() + 1)};
    if (dtype == model.dtype() && !is_scaled_ && std::ranges::count(recipes_, nullptr) == 0)
      return put_off(groups);
    Shape shape = model.shape();
    shape[0] = ids_.numel();
    Tensor sums = Tensor::empty(shape, dtype, model.device());
    bool are_modest = false;
    if (is_scaled_) {
      ScratchVector<ScaledRow> terms;
      terms.reserve(count_);
      for (const RowRef& row : sorted_)
        terms.push_back(*reinterpret_cast<const ScaledRow*>(row.data));
      sum_scaled_groups_into(sums, groups.dtype, terms, groups.starts);
    } else {
      are_modest = sum_groups_into(sums, groups.dtype, groups.rows, groups.starts);
    }
    SelectedRows merged(model.height(), ids_, std::move(sums));
    if (are_modest) StoredRows::note_as_modest(merged);
    return merged;
  }

 private:
  // Where there are factors, each reference is to a ScaledRow.
  void sort() {
    references_ = Tensor::empty({2 * count_, 2}, DType::i64, Device::cpu());
    auto* const rows = static_cast<RowRef*>(references_.output_bytes());
    sources_.reserve(parts_.size());
    if (is_scaled_) scaled_.reserve(count_);
    RowRef* next = rows;
    uint64_t bits_set = 0;
    uint64_t bits_clear = 0;
    for (size_t i = 0; i < parts_.size(); ++i) {
      const RowRecipe* recipe = recipes_[i];
      const RowSource& source =
          sources_.emplace_back(recipe != nullptr ? recipe->sources.front() : parts_[i].values());
      const int64_t* picks = recipe != nullptr ? ids_of(recipe->picks).data() : nullptr;
      const std::span<const int64_t> ids = ids_of(parts_[i].rows());
      for (int64_t row = 0; row < std::ssize(ids); ++row) {
        next[row] = {ids[row], source[picks != nullptr ? picks[row] : row]};
        bits_set |= static_cast<uint64_t>(ids[row]);
        bits_clear |= ~static_cast<uint64_t>(ids[row]);
      }
      for (int64_t row = 0; is_scaled_ && row < std::ssize(ids); ++row) {
        scaled_.push_back(
            {next[row].data, recipe != nullptr ? factor_at(recipe->factors, row) : 1});
        next[row].data = reinterpret_cast<const std::byte*>(&scaled_.back());
      }
      next += ids.size();
    }
    const auto id_bits = static_cast<int>(std::bit_width(bits_set & bits_clear));
    sorted_ = {sort_by_id(rows, next, count_, id_bits), static_cast<size_t>(count_)};
  }

  // No sum is longer than all terms, each of which is no longer than all sources.
  SelectedRows put_off(const RowGroups& groups) const {
    RowRecipe sums{.groups = groups, .references = references_, .starts = starts_};
    long double squares = 0;
    for (const RowRecipe* recipe : recipes_)
      squares += sum_of_squares(sums.sources.emplace_back(recipe->sources.front()));
    sums.is_modest = std::sqrt(squares) * count_ < (groups.dtype == DType::f16 ? 0x1p15 : 0x1p29);
    return StoredRows::by_recipe(parts_[0].height(), ids_, std::move(sums));
  }

  std::span<const SelectedRows> parts_;
  ScratchVector<const RowRecipe*> recipes_;  // Of the parts whose rows are picked, and else null.
  ScratchVector<RowSource> sources_;
  ScratchVector<ScaledRow> scaled_;
  bool is_scaled_ = false;
  int64_t count_ = 0;
  Tensor references_, starts_, ids_;
  std::span<const RowRef> sorted_;
};

}  // namespace

SelectedRows merge_as(DType dtype, std::span<const SelectedRows> parts) {
  REEL_ON_GPU(parts[0]) return gpu::merge_as(dtype, parts);
  return Merge(parts).as(dtype);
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
