// The parts of the CUDA back end that are plain arithmetic. They run in every build.

#include <reel/backend/cuda/gemm_plan.h>
#include <reel/optim/cuda/chunks.h>

#include <algorithm>

#include "support/support.h"

#ifdef REEL_TESTS_HAVE_CBLAS
extern "C" void cblas_dgemm(int order, int transpose_a, int transpose_b, int m, int n, int k,
                            double alpha, const double* a, int lda, const double* b, int ldb,
                            double beta, double* c, int ldc);
#endif

namespace reel::test {
namespace {

namespace gpu = detail::gpu;

TEST(LaunchPlans, CoverEachItemWithBlocksThatACardTakes) {
  for (const int64_t count : {1L, 3L, 4L, 5L, 255L, 256L, 257L, 1L << 32}) {
    const gpu::LaunchPlan threads = gpu::plan_threads(count);
    EXPECT_GE(threads.blocks * threads.threads, count);
    EXPECT_LT((threads.blocks - 1) * threads.threads, count);
    for (const int64_t length : {0L, 1L, 263L, 264L, 700L, 2048L, 1L << 40}) {
      const gpu::LaunchPlan plan = gpu::plan_teams(count, length);
      EXPECT_GE(plan.blocks * plan.teams, count);
      EXPECT_LT((plan.blocks - 1) * plan.teams, count);
      EXPECT_EQ(plan.threads % gpu::kWarp, 0);
      EXPECT_LE(plan.threads * plan.teams, gpu::kMostThreads);
      EXPECT_TRUE(plan.threads == gpu::kWarp || plan.teams == 1) << "a barrier needs a whole block";
    }
  }
}

TEST(LaunchPlans, PacksReachPastThirtyTwoBits) {
  const gpu::RowPacks packs(1'000'003);
  const gpu::RowPacks::Place last = packs[packs.count_for(50'000) - 1];
  EXPECT_EQ(last.row, 49'999);
  EXPECT_EQ(last.column, 1'000'000);
  EXPECT_EQ(last.count, 3);
}

TEST(LaunchPlans, PartitionPointAgreesWithTheStandardLibrary) {
  const Ids sorted{0, 0, 2, 3, 3, 3, 7};
  for (int64_t count = 0; count <= std::ssize(sorted); ++count) {
    for (int64_t wanted = -1; wanted < 9; ++wanted) {
      EXPECT_EQ(gpu::partition_point(count, [&](int64_t i) { return sorted[i] < wanted; }),
                std::lower_bound(sorted.begin(), sorted.begin() + count, wanted) - sorted.begin());
    }
  }
}

// For each element of each update, what the chunks take as its place in the gradient.
constexpr int64_t kUnvisited = -2;
std::vector<Ids> visit_all(const std::vector<detail::Update>& updates) {
  std::vector<Ids> places;
  places.reserve(updates.size());
  for (const detail::Update& update : updates) places.emplace_back(update.size, kUnvisited);
  const auto starts = gpu::list_chunks(updates);
  for (int64_t chunk = 0; chunk < starts.back(); ++chunk) {
    const int64_t owner = gpu::owner_of(chunk, starts.data(), std::ssize(updates));
    const int64_t first = (chunk - starts[owner]) * gpu::kPacksInAChunk;
    const int64_t end = std::min(first + gpu::kPacksInAChunk, gpu::packs_in(updates.at(owner)));
    EXPECT_LT(first, end);
    for (int64_t pack = first; pack < end; ++pack) {
      const gpu::Piece piece = gpu::piece_at(updates[owner], pack);
      for (int i = 0; i < piece.count; ++i) {
        const int64_t place = piece.gradient + (piece.gradient == gpu::Piece::kZero ? 0 : i);
        EXPECT_EQ(std::exchange(places[owner].at(piece.offset + i), place), kUnvisited);
      }
    }
  }
  return places;
}

TEST(ChunkTables, VisitEachElementOnceWithItsOwnGradient) {
  using Rows = detail::Update::Rows;
  constexpr int64_t kHeight = 3000;
  constexpr int64_t kWidth = 5;
  const Ids listed{0, 7, 2999, kHeight, kHeight};
  const std::vector<Ids> places =
      visit_all({{.size = 0},
                 {.size = 4 * gpu::kPacksInAChunk + 1},
                 {.size = 0},
                 {.size = 3},
                 {.size = kHeight * kWidth, .rows = Rows::listed, .ids = listed, .width = kWidth},
                 {.size = kHeight * kWidth, .rows = Rows::all, .ids = listed, .width = kWidth},
                 {.size = 10, .rows = Rows::listed, .width = kWidth}});
  EXPECT_EQ(places[1], arange(std::ssize(places[1])).to_vector<int64_t>());
  EXPECT_EQ(places[3], (Ids{0, 1, 2}));
  for (const auto& [index, elsewhere] : {std::pair(4, kUnvisited), {5, gpu::Piece::kZero}}) {
    Ids expected(kHeight * kWidth, elsewhere);
    for (int64_t i = 0; i < 3 * kWidth; ++i) expected[listed[i / kWidth] * kWidth + i % kWidth] = i;
    EXPECT_EQ(places[index], expected);
  }
  EXPECT_EQ(places[6], Ids(10, kUnvisited));
}

TEST(GemmPlans, RefuseWhatBlasCannotRead) {
  EXPECT_FALSE(gpu::blas_operand({2, 3, 6, 2}));
  EXPECT_FALSE(gpu::blas_operand({2, 3, 0, 1}));
  EXPECT_FALSE(gpu::blas_operand({2, 3, 2, 1}));
  EXPECT_FALSE(gpu::blas_operand({2, 3, 1L << 31, 1}));
  EXPECT_FALSE(gpu::plan_gemm({2, 3, 3, 1}, {3, 4, 4, 1}, {2, 4, 1, 2}));
}

#ifdef REEL_TESTS_HAVE_CBLAS
TEST(GemmPlans, GiveAColumnMajorBlasTheRowMajorProduct) {
  const DeviceScope host(Device::cpu());
  // By rows or by columns, with a gap after each.
  const auto matrix = [](int64_t rows, int64_t columns, bool by_columns) {
    const Tensor stored =
        iota(by_columns ? Shape{columns, rows + 2} : Shape{rows, columns + 2}, DType::f64);
    return by_columns ? stored.slice(1, 0, rows).transpose(0, 1) : stored.slice(1, 0, columns);
  };
  const auto layout = [](const Tensor& x) {
    return gpu::MatrixLayout{x.shape()[0], x.shape()[1], x.strides()[0], x.strides()[1]};
  };
  for (int form = 0; form < 32; ++form) {
    const auto has = [&](int bit) { return (form >> bit & 1) != 0; };
    const Tensor a = matrix(has(0) ? 1 : 3, has(1) ? 1 : 4, has(3));
    const Tensor b = matrix(a.shape()[1], has(2) ? 1 : 5, has(4));
    const Tensor c = matrix(a.shape()[0], b.shape()[1], false);
    const gpu::GemmPlan plan = gpu::plan_gemm(layout(a), layout(b), layout(c)).value();
    constexpr int kColumnMajor = 102;
    const auto flag = [](const gpu::BlasOperand& x) { return x.is_transposed ? 112 : 111; };
    cblas_dgemm(kColumnMajor, flag(plan.first), flag(plan.second), plan.m, plan.n, plan.k, 1,
                b.data<double>(), plan.first.leading, a.data<double>(), plan.second.leading, 0,
                c.mutable_data<double>(), plan.c_leading);
    EXPECT_TRUE(near(c, values_of(sum(unsqueeze(a, 2) * b, 1)), 0)) << form;
  }
}
#endif

}  // namespace
}  // namespace reel::test
