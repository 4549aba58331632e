#include <reel/dist/internal/partition.h>

#include <algorithm>

#include <reel/base/internal/integers.h>
#include <reel/tensor/internal/indexing.h>

namespace reel::detail {

int64_t Share::count_below(int64_t row) const {
  return ceil_div(std::clamp(row, begin, end) - begin, step);
}

Tensor Share::in(const Tensor& rows, const Piece& piece) const {
  const int64_t first = begin + count_below(piece.begin) * step;
  return rows_of(rows, std::max(first, piece.begin) - piece.begin,
                 std::max(end, piece.begin) - piece.begin, step);
}

Tensor Share::own_in(const Tensor& own, const Piece& piece) const {
  return rows_of(own, count_below(piece.begin), count_below(piece.end));
}

Tensor Share::to_ids(const Tensor& places) const {
  Tensor ids = places.to(Device::cpu()).clone();
  for (int64_t& id : std::span(ids.output_data<int64_t>(), ids.numel())) id = begin + id * step;
  return ids;
}

Partition Partition::of_blocks(const Variable& param, const std::vector<dist::Block>& blocks,
                               int first_rank) {
  Partition partition(param);
  const int64_t height = rows_in(partition.shape);
  for (const dist::Block& block : blocks) {
    Share& share = partition.shares_.emplace_back(Share{first_rank + block.server, 0, height});
    if (blocks.size() == 1) break;
    const int64_t width = row_width(partition.shape);
    share.begin = block.offset / width;
    share.end = share.begin + block.size / width;
  }
  return partition;
}

Partition Partition::interleaved(const Variable& param, int servers, int first_rank) {
  Partition partition(param);
  const int64_t height = partition.shape[0];
  for (int server = 0; server < std::min<int64_t>(servers, height); ++server)
    partition.shares_.push_back({first_rank + server, server, height, servers});
  return partition;
}

Partition Partition::for_slot(const Shape& slot_shape) const {
  Partition partition = *this;
  partition.shape = slot_shape;
  if (shares_.size() == 1) partition.shares_[0].end = rows_in(slot_shape);
  return partition;
}

const Share* Partition::share_of(int rank) const {
  const auto found = std::ranges::find(shares_, rank, &Share::rank);
  return found == shares_.end() ? nullptr : &*found;
}

std::vector<Partition::Found> Partition::sort_out(const Tensor& ids) const {
  const Tensor listed = ids.to(Device::cpu());
  std::vector<std::vector<int64_t>> places(shares_.size());
  std::vector<std::vector<int64_t>> positions(shares_.size());
  int64_t position = 0;
  for (const int64_t id : ids_of(listed)) {
    const Share& first = shares_.front();
    const int64_t index = first.step > 1 ? id % first.step : id / first.end;
    places[index].push_back((id - shares_[index].begin) / first.step);
    positions[index].push_back(position++);
  }
  std::vector<Found> found;
  found.reserve(shares_.size());
  for (size_t i = 0; i < shares_.size(); ++i) {
    found.push_back({as_tensor(places[i]), as_tensor(positions[i])});
  }
  return found;
}

void overwrite_rows(const Tensor& table, const Tensor& places, const Tensor& rows) {
  const Tensor here = table.to(Device::cpu());
  put_rows(here, ids_of(places), rows.to(Device::cpu()));
  if (!table.device().is_cpu()) table.copy_from(here);
}

std::vector<Partition> balanced_partitions(const std::vector<Variable>& params, int ranks) {
  dist::Plan plan(ranks);
  plan.add(params);
  std::vector<Partition> partitions;
  partitions.reserve(params.size());
  for (size_t i = 0; i < params.size(); ++i)
    partitions.push_back(Partition::of_blocks(params[i], plan.blocks_of(i), 0));
  return partitions;
}

}  // namespace reel::detail
