#pragma once

#include <reel/dist.h>
#include <reel/dist/from_mpi.h>

#include <ostream>

#include "yields.h"

namespace dist_calls {

using namespace reel;

[[gnu::used]] inline void collectives(const Tensor& t, State& state) {
  const dist::Communicator& ranks = dist::world();
  yields<dist::Communicator>(dist::from_mpi(MPI_COMM_WORLD));
  yields<int>(ranks.rank(), ranks.size());
  ranks.barrier();
  ranks.broadcast(t);
  ranks.broadcast(t, 1);
  ranks.all_reduce(t);
  ranks.all_reduce(t, dist::ReduceOp::mean);
  yields<dist::ReduceOp>(dist::ReduceOp::sum, dist::ReduceOp::min);
  yields<double>(ranks.all_reduce(1.0), ranks.all_reduce(1.0, dist::ReduceOp::max),
                 ranks.timeout());
  yields<std::vector<Tensor>>(ranks.all_gather(t));
  ranks.set_timeout(60);
  yields<int64_t>(ranks.bytes_sent());
  ranks.list_state(state);
}

[[gnu::used]] inline void data_parallel(const nn::Module& model,
                                        const std::vector<Variable>& params, State& state) {
  const dist::DataParallelOptions options{
      .buffers = params, .bucket_bytes = 4096, .last_bucket_bytes = 1024};
  dist::DataParallel parallel(dist::world(), model);
  parallel = dist::DataParallel(dist::world(), params);
  parallel = dist::DataParallel(dist::world(), params, options);
  const dist::DataParallel::NoSync pause = parallel.no_sync();
  parallel.average();
  parallel.list_state(state);
  dist::broadcast_buffers(dist::world(), model);
}

[[gnu::used]] inline void compression(const std::vector<Variable>& params) {
  const dist::DGCOptions rule{.momentum = 0.9,
                              .rampup_begin_step = 9,
                              .rampup_step = 9,
                              .sparsity = {0.9, 0.99},
                              .nesterov = true,
                              .local_grad_clip_norm = 1};
  dist::DGCMomentum(dist::world(), params).step();
  dist::DGCMomentum(dist::world(), params, rule, {.lr = 0.1}).step();
}

[[gnu::used]] inline void parameter_servers(const std::vector<Variable>& params) {
  const dist::ServerOptions options{.dedicated_servers = 1,
                                    .slicing = {.placement = dist::Placement::balanced}};
  dist::ShardedOptimizer(dist::world(), params, optim::SGD{}).step();
  dist::ShardedOptimizer optimizer(dist::world(), params, optim::Adam{}, {.lr = 0.1}, options);
  if (optimizer.is_server()) optimizer.serve();
  yields<dist::Communicator>(optimizer.trainers());
  yields<dist::Plan>(optimizer.plan());

  const dist::TableOptions of_table{.stddev = 0.1, .seed = 1, .dtype = DType::f64, .name = "words"};
  yields<Variable>(dist::table(9, 4), dist::table(9, 4, of_table));
}

[[gnu::used]] inline void plans(const std::vector<Variable>& params, std::ostream& out) {
  dist::Plan plan(
      2, dist::SlicingOptions{.min_block_size = 64, .placement = dist::Placement::round_robin});
  plan.add(params);
  plan.add(params, params);
  const dist::Block& block = plan.blocks_of(0)[0];
  yields<int>(dist::Plan(2).servers(), block.server);
  yields<size_t>(plan.size());
  yields<int64_t>(block.offset, block.size, plan.bytes_on(0));
  out << block.name << plan << to_string(plan);
}

}  // namespace dist_calls
