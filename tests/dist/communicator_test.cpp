#include <reel/dist/from_mpi.h>

#include <cmath>

#include "dist/on_ranks.h"

namespace reel::test {
namespace {

using dist::ReduceOp;

TEST(Communicator, ReducesEachWayAndDtype) {
  const double n = rank_count();
  const double r = own_rank();
  for (const DType dtype :
       {DType::u8, DType::i32, DType::i64, DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const auto reduced = [&](ReduceOp reduction) {
      Tensor x = tensor({r, n - r, 2}, dtype);
      ranks().all_reduce(x, reduction);
      return x;
    };
    EXPECT_TRUE(near(reduced(ReduceOp::sum), {n * (n - 1) / 2, n * (n + 1) / 2, 2 * n}));
    EXPECT_TRUE(near(reduced(ReduceOp::min), {0, 1, 2}));
    EXPECT_TRUE(near(reduced(ReduceOp::max), {n - 1, n, 2}));
    if (!is_floating(dtype)) continue;
    EXPECT_TRUE(near(reduced(ReduceOp::mean), {(n - 1) / 2, (n + 1) / 2, 2}));
  }
  const Tensor any = tensor({r, 0}, DType::boolean);
  ranks().all_reduce(any, ReduceOp::max);
  EXPECT_TRUE(near(any, {1, 0}));
  EXPECT_TRUE(std::isnan(ranks().all_reduce(is_last_rank() ? kNaN : 1, ReduceOp::max)));
  const Tensor large = tensor({60000}, DType::f16);
  ranks().all_reduce(large, ReduceOp::mean);
  EXPECT_TRUE(near(large, {60000}));
}

TEST(Communicator, AddsInRankOrderAtAnySizeAndStrides) {
  for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{5}, Shape{33, 31}, Shape{401, 503}}) {
    Tensor expected = Generator(0).randn(shape);
    for (int rank = 1; rank < rank_count(); ++rank)
      expected = dense_add(expected, Generator(rank).randn(shape));
    const Tensor own = strided_copy(Generator(own_rank()).randn(shape));
    ranks().all_reduce(own);
    EXPECT_TRUE(same_bits(own, expected));

    const Tensor given = strided_copy(Generator(own_rank()).randn(shape));
    ranks().broadcast(given, rank_count() - 1);
    EXPECT_TRUE(same_bits(given, Generator(rank_count() - 1).randn(shape)));
  }
}

TEST(Communicator, GathersCopiesOfAnyShape) {
  const Tensor own = iota({own_rank(), 5000});
  const std::vector<Tensor> all = ranks().all_gather(own);
  own.fill(-1);
  EXPECT_EQ(std::ssize(all), rank_count());
  for (int rank = 0; rank < rank_count(); ++rank)
    EXPECT_TRUE(same_bits(all[rank], iota({rank, 5000})));
}

TEST(Communicator, AnAllReduceSendsTheLeastThatItCan) {
  const Tensor x = Tensor::ones({120'000});
  const int64_t before = ranks().bytes_sent();
  ranks().all_reduce(x);
  const int64_t least = int64_t{2} * 480'000 * (rank_count() - 1) / rank_count();
  EXPECT_GE(ranks().bytes_sent() - before, least);
  EXPECT_LE(ranks().bytes_sent() - before, least + 1000);
}

TEST(Communicator, DisagreementsThrowOnAllAndLeaveItInStep) {
  const std::string last = "rank " + std::to_string(rank_count() - 1);
  const Tensor x = Tensor::ones({is_last_rank() ? 50'000 : 60'000});
  EXPECT_ERROR(ranks().all_reduce(x), "disagree", "f32 [60000]", last + " at", "f32 [50000]");
  EXPECT_ERROR(is_last_rank() ? ranks().barrier() : ranks().broadcast(x), "'barrier'",
               "'broadcast");
  EXPECT_ERROR(ranks().all_reduce(1.0, is_last_rank() ? ReduceOp::min : ReduceOp::max), "the min",
               "the max");
  EXPECT_TRUE(same_bits(x, Tensor::ones(x.shape())));
  // Rank 0's headers are too long to be sent before they are read.
  for (int time = 0; time < 2; ++time) {
    EXPECT_ERROR(ranks().broadcast(Tensor::ones({4000}), is_last_rank() ? -1 : 0), "the root is -1",
                 is_last_rank() ? "broadcast" : last + " failed");
  }
  EXPECT_ERROR(ranks().all_reduce(ids({1}), ReduceOp::mean), "all_reduce", "floats");
  EXPECT_ERROR(ranks().all_reduce(Tensor::ones({1}).expand({3})), "all_reduce");
  EXPECT_ERROR(ranks().all_reduce(tensor({1}, DType::boolean)), "booleans");
  EXPECT_ERROR(ranks().all_gather({}), "undefined");
  EXPECT_ERROR(ranks().set_timeout(kNaN), "positive");
  EXPECT_EQ(ranks().all_reduce(1.0), rank_count());
}

TEST(Communicator, WorksOverOneOfTheUsers) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, own_rank() % 2, 0, &half);
  const dist::Communicator ours = dist::from_mpi(half);
  MPI_Comm_free(&half);
  EXPECT_EQ(ours.rank(), own_rank() / 2);
  EXPECT_EQ(ours.all_reduce(1.0), (rank_count() + 1 - own_rank() % 2) / 2);
  EXPECT_ERROR(dist::from_mpi(MPI_COMM_NULL), "MPI_COMM_NULL");
}

TEST(Communicator, ARankThatLetsGoIsNamedAtOnce) {
  ranks().barrier();
  const dist::Communicator ours = dist::from_mpi(MPI_COMM_WORLD);
  if (own_rank() == 1) return;
  EXPECT_ERROR(ours.barrier(), "barrier", "rank 1 has ended");
  EXPECT_ERROR(ours.all_reduce(1.0), "rank 1 has ended");
}

}  // namespace
}  // namespace reel::test
