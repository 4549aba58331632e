#pragma once

#include <span>

#include <reel/backend/cuda/launch_plan.h>
#include <reel/backend/scratch.h>
#include <reel/optim/internal/gpu_pass.h>

// One launch serves many updates: each is cut into packs, and those into chunks of one block each.
namespace reel::detail::gpu {

inline constexpr int64_t kPacksInAChunk = int64_t{8} * kMostThreads;

constexpr int64_t rows_visited(const Update& update) {
  if (update.size == 0) return 0;
  return update.rows == Update::Rows::listed ? std::ssize(update.ids) : update.size / update.width;
}

constexpr int64_t packs_in(const Update& update) {
  if (update.size == 0 || update.rows == Update::Rows::dense) return ceil_div(update.size, kPack);
  return RowPacks(update.width).count_for(rows_visited(update));
}

/// The number of each update's first chunk, and then the count of all.
inline ScratchVector<int64_t> list_chunks(std::span<const Update> updates) {
  ScratchVector<int64_t> starts{0};
  for (const Update& update : updates)
    starts.push_back(starts.back() + ceil_div(packs_in(update), kPacksInAChunk));
  return starts;
}

/// Which of `count` updates a chunk belongs to.
constexpr int64_t owner_of(int64_t chunk, const int64_t* starts, int64_t count) {
  return partition_point(count, [&](int64_t i) { return starts[i + 1] <= chunk; });
}

/// Where a pack is, in the parameter and in the gradient.
struct Piece {
  static constexpr int64_t kZero = -1;  ///< For a gradient that leaves the row out.

  int64_t offset, gradient;
  int count;  ///< 0 in the padding of selected rows.
};

/// `at.row` counts the rows that it visits.
constexpr Piece piece_in_row(const Update& update, const RowPacks::Place& at) {
  if (update.rows == Update::Rows::dense)
    return {at.row * update.width + at.column, at.row * update.width + at.column, at.count};
  const int64_t* ids = update.ids.data();
  if (update.rows == Update::Rows::listed) {
    const int64_t offset = ids[at.row] * update.width + at.column;
    return {offset, at.row * update.width + at.column, offset < update.size ? at.count : 0};
  }
  const int64_t count = std::ssize(update.ids);
  const int64_t place = partition_point(count, [&](int64_t i) { return ids[i] < at.row; });
  const bool is_listed = place < count && ids[place] == at.row;
  return {at.row * update.width + at.column,
          is_listed ? place * update.width + at.column : Piece::kZero, at.count};
}

constexpr Piece piece_at(const Update& update, int64_t pack) {
  if (update.rows == Update::Rows::dense)
    return {pack * kPack, pack * kPack, pack_size(pack * kPack, update.size)};
  return piece_in_row(update, RowPacks(update.width)[pack]);
}

}  // namespace reel::detail::gpu
