#include <reel/dist/internal/cluster.h>

#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/indexing.h>

namespace reel::detail {
namespace {

constexpr const char* kDismissal = "the end of its ShardedOptimizer";
constexpr const char* kFailure = "an exception that ends its ShardedOptimizer";
constexpr const char* kOfServers = ", asked of the servers";

}  // namespace

Cluster::Cluster(std::shared_ptr<Link> link, int dedicated_servers)
    : link_(std::move(link)), trainers_(link_->size() - dedicated_servers) {
  crew_ = has_dedicated_servers() ? link_->among_first(trainers_) : link_;
}

const std::shared_ptr<Link>& Cluster::crew(const char* op) const {
  if (!crew_)
    fail("{}: rank {} only serves; where is_server() is true, call serve()", op, link_->rank());
  return crew_;
}

void Cluster::require_servers(const char* op) const {
  crew(op);
  if (has_dismissed_)
    fail("{}: the servers have gone, with their ShardedOptimizer or after an error", op);
}

void Cluster::request(const std::string& call, const Request& request,
                      const std::function<void(int rank, Parcel& extras)>& extras_for) {
  if (!has_dedicated_servers()) return;
  require_servers(call.c_str());
  std::vector<Parcel> outgoing(link_->size());
  const auto [begin, end, height] = request.piece;
  const std::vector<int64_t> fields{
      static_cast<int64_t>(request.kind), request.entry, request.slot, begin, end, height};
  for (int server = trainers_; server < link_->size() && link_->rank() == 0; ++server) {
    Parcel& parcel = outgoing[server] = request.extras;
    if (extras_for) extras_for(server, parcel);
    parcel.push_back(as_tensor(fields));
  }
  try {
    link_->exchange(call + kOfServers, std::move(outgoing));
  } catch (const SharedError& error) {
    has_dismissed_ = error.has_someone_left;
    throw;
  }
}

void Cluster::dismiss_servers(bool has_failed) noexcept {
  if (!has_dedicated_servers() || std::exchange(has_dismissed_, true)) return;
  link_->post(Intent::notice, has_failed ? kFailure : kDismissal);
}

// It is for the trainers to go on after an error or not.
Parcel Cluster::next_call() {
  while (true) {
    try {
      return std::move(link_->all_gather("", {}).front());
    } catch (const SharedError& error) {
      has_dismissed_ = error.has_someone_left;
      if (has_dismissed_) throw;
    }
  }
}

std::optional<Request> Cluster::next_request() {
  if (has_dismissed_) return std::nullopt;
  Parcel parcel = next_call();
  has_dismissed_ = link_->last_call() == kDismissal || link_->last_call() == kFailure;
  if (link_->last_call() == kDismissal) return std::nullopt;
  if (has_dismissed_)
    fail("ShardedOptimizer::serve: an exception has ended the trainers' optimizers");
  if (!link_->last_call().ends_with(kOfServers)) {
    fail(
        "ShardedOptimizer::serve: the trainers are at '{}', which needs all ranks; use trainers() "
        "for that, or make the call before serve()",
        link_->last_call());
  }
  const std::vector<int64_t> fields = parcel.back().to_vector<int64_t>();
  parcel.pop_back();
  return Request{static_cast<Request::Kind>(fields[0]),
                 fields[1],
                 fields[2],
                 {fields[3], fields[4], fields[5]},
                 std::move(parcel)};
}

Tensor Cluster::read(const std::string& call, const Partition& partition, const Tensor& own,
                     const Piece& piece) const {
  std::vector<Parcel> parcels(link_->size());
  if (const Share* share = partition.share_of(link_->rank()))
    parcels[0] = {share->own_in(own, piece)};
  parcels = link_->exchange(call, std::move(parcels));
  if (link_->rank() != 0) return {};
  Tensor rows = Tensor::empty(shape_of_rows(partition.shape, piece.end - piece.begin), own.dtype(),
                              Device::cpu());
  for (const Share& share : partition.shares())
    share.in(rows, piece).copy_from(parcels[share.rank].front());
  return rows;
}

void Cluster::write(const std::string& call, const Partition& partition, const Tensor& own,
                    const Piece& piece, const Tensor& rows) const {
  std::vector<Parcel> parcels(link_->size());
  for (const Share& share : partition.shares()) {
    if (link_->rank() == 0) parcels[share.rank] = {share.in(rows, piece)};
  }
  parcels = link_->exchange(call, std::move(parcels));
  if (const Share* share = partition.share_of(link_->rank()))
    share->own_in(own, piece).copy_from(parcels[0].front());
}

Tensor Cluster::fetch(const std::string& call, const Partition& partition, const Tensor& own,
                      const Tensor& ids) const {
  const std::vector<Share>& shares = partition.shares();
  const std::vector<Partition::Found> found =
      is_trainer() ? partition.sort_out(ids) : std::vector<Partition::Found>();
  std::vector<Parcel> parcels(link_->size());
  for (size_t i = 0; i < found.size(); ++i) parcels[shares[i].rank] = {found[i].places};
  parcels = link_->exchange(call, std::move(parcels));
  for (Parcel& asked : parcels) {
    if (!asked.empty()) asked = {take_rows(own, asked.front())};
  }
  parcels = link_->exchange(call, std::move(parcels));
  if (!is_trainer()) return {};

  // They come server by server, and go back into the order of the ids.
  const Tensor rows =
      Tensor::empty(shape_of_rows(partition.shape, ids.numel()), partition.dtype, partition.device);
  const Tensor order = Tensor::empty_like(ids);
  auto* row_of = order.output_data<int64_t>();
  int64_t next = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    rows_of(rows, next, next + found[i].places.numel()).copy_from(parcels[shares[i].rank].front());
    for (const int64_t position : ids_of(found[i].positions)) row_of[position] = next++;
  }
  return take_rows(rows, order);
}

Spread Cluster::spread(Tensor stand_in, const Partition& partition,
                       const std::function<Request()>& ask, const std::function<Tensor()>& own) {
  const auto start = [this, ask](Request::Kind kind, const Piece& piece) {
    Request asked = ask();
    asked.kind = kind;
    asked.piece = piece;
    std::string call = fmt::format("{} rows {} to {} of parameter {}, slot {}",
                                   kind == Request::Kind::read ? "reading" : "writing", piece.begin,
                                   piece.end, asked.entry, asked.slot);
    request(call, asked);
    return call;
  };
  const auto read_piece = [this, partition, own, start](const Piece& piece) {
    Tensor rows;
    link_->guard([&] { rows = read(start(Request::Kind::read, piece), partition, own(), piece); });
    return rows;
  };
  const auto write_piece = [this, partition, own, start](const Piece& piece, const Tensor& rows) {
    link_->guard([&] { write(start(Request::Kind::write, piece), partition, own(), piece, rows); });
  };
  return {crew("Checkpoint"), std::move(stand_in), read_piece, write_piece};
}

}  // namespace reel::detail
