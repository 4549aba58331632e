#include <reel/dist/internal/served_table.h>

#include <bit>

#include <reel/autograd/internal/annex.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/integers.h>
#include <reel/dist/internal/traced.h>
#include <reel/ops/elementwise.h>
#include <reel/tensor/internal/samplers.h>

namespace reel::detail {
namespace {

ServedTable* served(const Variable& table) {
  return static_cast<ServedTable*>(remote_table(table));
}

// Row `id` is what `Generator(seed, id).randn({width})` gives.
template <class T>
void draw_rows(const Tensor& rows, const Share& share, uint64_t seed) {
  const int64_t width = rows.shape()[1];
  T* values = rows.output_data<T>();
  parallel_for(share.count(), grain_for(8 * width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const PhiloxPlace first{seed, 0, static_cast<uint64_t>(share.begin + row * share.step)};
      for (int64_t block = 0; block < ceil_div(width, kPerBlock<T>); ++block)
        sample_into(values + row * width, width, Distribution::normal, first, block);
    }
  });
}

}  // namespace

void ServedTable::require_placeable(const char* op, const Variable& table, const Cluster& cluster) {
  if (table.shape().rank() != 2) {
    fail("{}: {} has is_distributed set and is {}; a table is [height, width]", op, describe(table),
         table.shape());
  }
  const Cluster* earlier = served(table) == nullptr ? nullptr : served(table)->cluster_.get();
  if (earlier == nullptr) return;
  if (&earlier->link() != &cluster.link() || earlier->has_dedicated_servers() ||
      cluster.has_dedicated_servers()) {
    fail("{}: {} is on the servers of another ShardedOptimizer; move it through a checkpoint", op,
         describe(table));
  }
}

Tensor ServedTable::first_rows(const char* op) const {
  Link& link = cluster_->link();
  const Tensor own = Tensor::from<int64_t>(
      {std::bit_cast<int64_t>(seed_), std::bit_cast<int64_t>(std_)}, {2}, Device::cpu());
  const std::vector<int64_t> first = link.broadcast(op, {own}, 0).front().to_vector<int64_t>();
  const auto std = std::bit_cast<double>(first[1]);
  const Share* share = partition_.share_of(link.rank());
  const Shape shape = shape_of_rows(partition_.shape, share == nullptr ? 0 : share->count());
  if (share == nullptr || std == 0)
    return Tensor::zeros(shape, partition_.dtype, partition_.device);
  const Tensor rows = Tensor::empty(shape, widened(partition_.dtype), Device::cpu());
  visit_real(rows.dtype(), [&]<class T>() { draw_rows<T>(rows, *share, first[0]); });
  Variable(rows) *= std;
  return rows.to(partition_.dtype).to(partition_.device);
}

Tensor ServedTable::place(const char* op, const Variable& table,
                          const std::shared_ptr<Cluster>& cluster, size_t entry) {
  ServedTable* known = served(table);
  if (known != nullptr && known->cluster_) return known->rows_;
  const auto placed =
      known == nullptr ? std::make_shared<ServedTable>() : std::make_shared<ServedTable>(*known);
  placed->cluster_ = cluster;
  placed->entry_ = static_cast<int64_t>(entry);
  const Partition& partition = placed->partition_ =
      Partition::interleaved(table, cluster->servers(), cluster->first_server());
  placed->rows_ = placed->first_rows(op);
  for (const Piece& piece : known == nullptr ? pieces_of(table.value()) : std::vector<Piece>())
    cluster->write(op, partition, placed->rows_, piece,
                   rows_of(table.value(), piece.begin, piece.end));
  make_remote(table, placed);
  return placed->rows_;
}

void ServedTable::require_placed(const char* op, const Variable& table) const {
  if (!cluster_)
    fail("{}: the table {} has no rows yet; give it to a ShardedOptimizer first", op,
         describe(table));
  cluster_->require_servers(op);
}

Tensor ServedTable::fetch(const char* op, const Variable& table, FunctionRef<Tensor()> ids) {
  require_placed(op, table);
  const std::string call = fmt::format("a lookup in {}", describe(table));
  Tensor rows;
  const auto ask = [&] {
    const Tensor wanted = ids();
    cluster_->request(call, {Request::Kind::fetch_rows, entry_});
    rows = cluster_->fetch(call, partition_, rows_, wanted);
  };
  traced(OpRole::rpc, "fetch_rows", [&] { cluster_->link().guard(ask); }, {&table, 1});
  return rows;
}

Spread ServedTable::spread(const char* op, const Variable& table) {
  require_placed(op, table);
  return cluster_->spread(
      table.value(), partition_, [this] { return Request{.entry = entry_}; },
      [this] { return rows_; });
}

}  // namespace reel::detail
