#include <reel/dist/slicing.h>

#include <algorithm>
#include <numeric>
#include <ostream>
#include <unordered_set>

#include <reel/autograd/internal/spread.h>
#include <reel/base/internal/integers.h>
#include <reel/base/internal/option_checks.h>

namespace reel::dist {
namespace {

using detail::fail;

std::vector<Block> cut(const std::string& name, const Shape& shape, int64_t most,
                       int64_t min_block_size) {
  const int64_t elements = shape.numel();
  const int64_t count = std::min(most, elements / min_block_size);
  const int64_t width = elements / std::max<int64_t>(1, detail::rows_in(shape));
  const int64_t size =
      count > 1 ? detail::round_up(detail::ceil_div(elements, count), width) : elements;
  if (size == elements) return {{name, 0, elements, 0}};
  std::vector<Block> blocks;
  for (int64_t offset = 0; offset < elements; offset += size) {
    blocks.push_back({fmt::format("{}.block{}", name, blocks.size()), offset,
                      std::min(size, elements - offset), 0});
  }
  return blocks;
}

}  // namespace

Plan::Plan(int servers, const SlicingOptions& options) : options_(options) {
  detail::require_positive("Plan", "the number of servers", servers);
  detail::require_positive("Plan", "min_block_size", options.min_block_size);
  bytes_.resize(servers);
}

std::vector<int> Plan::next_servers(size_t count) {
  std::vector<int> order(bytes_.size());
  std::iota(order.begin(), order.end(), 0);
  if (options_.placement == Placement::balanced) {
    std::ranges::sort(order, {}, [&](int server) { return std::pair(bytes_[server], server); });
  } else {
    // NOLINTNEXTLINE(modernize-use-ranges): clang 14 cannot compile libstdc++'s subrange.
    std::rotate(order.begin(), order.begin() + next_in_turn_, order.end());
    next_in_turn_ = (next_in_turn_ + static_cast<int>(count)) % servers();
  }
  order.resize(count);
  return order;
}

void Plan::add(const std::vector<Variable>& params, const std::vector<Variable>& kept_whole) {
  std::unordered_set<const void*> whole;
  for (const Variable& param : kept_whole) whole.insert(&detail::Access::impl(param));
  std::vector<std::vector<Block>> added;
  for (const Variable& param : params) {
    if (!param.defined()) fail("Plan::add: parameter {} is an undefined Variable", added.size());
    const std::string& name = param.attributes().name;
    added.push_back(cut(name.empty() ? fmt::format("#{}", size() + added.size()) : name,
                        param.shape(), whole.contains(&detail::Access::impl(param)) ? 1 : servers(),
                        options_.min_block_size));
  }
  const auto bytes_of = [&](size_t i, const Block& block) {
    return block.size * static_cast<int64_t>(size_of(params[i].dtype()));
  };
  std::vector<size_t> order(params.size());
  std::iota(order.begin(), order.end(), 0);
  if (options_.placement == Placement::balanced) {  // Small blocks go last, to fill the gaps.
    std::ranges::sort(order, {},
                      [&](size_t i) { return std::pair(-bytes_of(i, added[i].front()), i); });
  }
  for (const size_t i : order) {
    const std::vector<int> chosen = next_servers(added[i].size());
    for (size_t k = 0; k < chosen.size(); ++k) {
      added[i][k].server = chosen[k];
      bytes_[chosen[k]] += bytes_of(i, added[i][k]);
    }
  }
  blocks_.insert(blocks_.end(), added.begin(), added.end());
}

const std::vector<Block>& Plan::blocks_of(size_t parameter) const {
  if (parameter >= size())
    fail("Plan::blocks_of: got parameter {}, and it has {}", parameter, size());
  return blocks_[parameter];
}

int64_t Plan::bytes_on(int server) const {
  if (server < 0 || server >= servers())
    fail("Plan::bytes_on: got server {}; they are numbered from 0 to {}", server, servers() - 1);
  return bytes_[server];
}

std::string to_string(const Plan& plan) {
  std::vector<std::string> lines(plan.servers());
  for (size_t parameter = 0; parameter < plan.size(); ++parameter) {
    for (const Block& block : plan.blocks_of(parameter)) {
      lines[block.server] += fmt::format("\n  {}: elements [{}, {})", block.name, block.offset,
                                         block.offset + block.size);
    }
  }
  std::string text;
  for (int server = 0; server < plan.servers(); ++server) {
    text += fmt::format("{}server {}: {} bytes{}", server == 0 ? "" : "\n", server,
                        plan.bytes_on(server), lines[server]);
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const Plan& plan) { return out << to_string(plan); }

}  // namespace reel::dist
