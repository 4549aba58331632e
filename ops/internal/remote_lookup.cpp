#include <reel/ops/internal/remote_lookup.h>

#include <algorithm>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/spread.h>
#include <reel/ops/internal/lookup.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/indexing.h>

namespace reel::detail {
namespace {

struct Fetched {
  static constexpr const char* name = "fetched_rows";
  static constexpr bool takes_sparse_grad = true;
  Tensor ids, rows;

  Tensor forward(const Tensor& /*table*/) { return std::move(rows); }
  void backward(BackwardContext& pass) const {
    const Variable grad = merged(pass.grad());
    const Tensor& places = grad.selected_rows().rows();
    const Tensor listed = take_rows(ids, places.to(Device::cpu()));
    send_rows(pass, frozen_ids(name, listed, pass.input_shape(0)[0]), rows_at(grad, places),
              /*is_sparse=*/true);
  }
};

}  // namespace

FetchedRows::FetchedRows(const char* op, const Variable& remote, const Tensor& remote_ids,
                         std::optional<int64_t> remote_padding_id) {
  Tensor listed;
  const auto list = [&] {
    return listed = renumber(op, remote.shape()[0], remote_ids, remote_padding_id);
  };
  Tensor rows = remote_table(remote)->fetch(op, remote, list);
  table = run_op(Fetched{listed, std::move(rows)}, remote);
}

Tensor FetchedRows::renumber(const char* op, int64_t height, const Tensor& remote_ids,
                             std::optional<int64_t> remote_padding_id) {
  require_defined(op, remote_ids, "the tensor of ids");
  const int64_t padding = padding_row(op, remote_padding_id, height);
  const Tensor wanted = ids_for(op, remote_ids.to(Device::cpu()), height);

  std::vector<std::pair<int64_t, int64_t>> sorted;  // Each id, and where it stands.
  sorted.reserve(wanted.numel());
  for (const int64_t id : ids_of(wanted)) sorted.emplace_back(id, std::ssize(sorted));
  std::ranges::sort(sorted);
  std::vector<int64_t> unique;
  ids = Tensor::empty(remote_ids.shape(), DType::i64, Device::cpu());
  auto* local_ids = ids.output_data<int64_t>();
  for (const auto& [id, place] : sorted) {
    if (unique.empty() || unique.back() != id) unique.push_back(id);
    local_ids[place] = std::ssize(unique) - 1;
    if (id == padding) padding_id = local_ids[place];
  }
  return as_tensor(unique);
}

}  // namespace reel::detail
