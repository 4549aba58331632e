// Makes each allocation of a training step fail in turn. Under the address sanitizer the pools are
// off, so every tensor and node is one, and leaks are found too.

#ifndef __APPLE__
#include <malloc.h>
#endif

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <utility>

#include "support/support.h"
#include "trials.h"

namespace {

constinit std::atomic<int64_t> allocations = 0;
constinit std::atomic<int64_t> first_failure = 0;
constinit std::atomic<int64_t> end_of_failures = 0;

void* allocate_unless_failing(size_t alignment, size_t bytes) {
  const int64_t index = allocations++;
  if (index >= first_failure && index < end_of_failures) return nullptr;
  if (alignment == 0) return std::malloc(bytes);
#ifdef __APPLE__
  return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
#else
  return memalign(alignment, bytes);
#endif
}

// C libraries differ in this, and a replacement must agree.
constexpr bool kIsDeclaredNoexcept = noexcept(posix_memalign(std::declval<void**>(), 0, 0));

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int posix_memalign(void** memory, size_t alignment,
                              size_t bytes) noexcept(kIsDeclaredNoexcept) {
  *memory = allocate_unless_failing(alignment, bytes);
  return *memory == nullptr ? ENOMEM : 0;
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocate_unless_failing(0, bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = allocate_unless_failing(0, bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace reel::test {
namespace {

// A little of everything: dense and sparse gradients, a view, a write, a hook, recomputing.
class SmallRun {
 public:
  explicit SmallRun(optim::SparseUpdate sparse)
      : optimizer_(params, optim::Momentum{},
                   {.lr = 0.1,
                    .clip = optim::ClipByGlobalNorm{1},
                    .regularizer = optim::L2Decay{0.01},
                    .sparse = sparse}) {
    params[1].register_hook(hooks::scale(0.5));
  }

  void step() {
    optimizer_.clear_grad();
    const Variable rows = embedding(params[0], ids({7, 1, 7, 3}), {.sparse = true});
    const Variable images = conv2d(reshape(rows, {4, 1, 4, 4}), params[1], {}, {.padding = 1});
    const Variable features = flatten(max_pool2d(relu(images), 2), 1) * 2;
    slice(features, 1, 0, 2) += 1;
    const Variable hidden =
        recompute([&](const Variable& x) { return gelu(linear(layer_norm(x, {}, {}), params[2])); },
                  features);
    const Variable mixed = attention(hidden, hidden, hidden, {.causal = true}) + hidden;
    cross_entropy(mixed, ids({0, 1, 2, 1})).backward({.accumulator = Accumulator::sorted});
    optimizer_.step();
  }

  Values state() const {
    Values all;
    for (const Variable& param : params) {
      const Values values = values_of(param);
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  }

  Variables params{parameter(Generator(1).randn({9, 16})),
                   parameter(Generator(2).randn({2, 1, 3, 3})),
                   parameter(Generator(3).randn({3, 8}))};

 private:
  optim::Optimizer optimizer_;
};

// `count` allocations fail from the given one on. False if the step has no such allocation.
bool survives_failure(optim::SparseUpdate sparse, int earlier_steps, int64_t first, int64_t count) {
  SmallRun run(sparse);
  SmallRun twin(sparse);
  for (int i = 0; i < earlier_steps; ++i) {
    run.step();
    twin.step();
  }
  empty_cache();
  allocations = 0;
  first_failure = first;
  end_of_failures = first + count;
  bool has_thrown = true;
  try {
    run.step();
    has_thrown = false;
  } catch (const Error&) {           // NOLINT(bugprone-empty-catch)
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
  end_of_failures = 0;
  const bool has_failed = allocations > first;
  EXPECT_EQ(has_thrown, has_failed);
  EXPECT_TRUE(is_recording());
  if (has_thrown) run.step();
  twin.step();
  EXPECT_TRUE(near(tensor(run.state()), twin.state(), 1e-6));
  return has_failed;
}

TEST(Trials, AnAllocationThatFailsIsAnExceptionAndTheNextStepIsRight) {
  const size_t in_use = memory_stats().in_use_bytes;
  int64_t failures = 0;
  for (const auto sparse : {optim::SparseUpdate::exact, optim::SparseUpdate::catch_up}) {
    for (const int earlier_steps : {0, 1}) {
      // The buffer cache tries twice. With all later ones failing too, so does reporting the fault.
      for (const int64_t count : {2, 1'000'000}) {
        for (int64_t first = failures % trial_size(5, 1);; first += trial_size(5, 1), ++failures) {
          SCOPED_TRACE(first);
          if (!survives_failure(sparse, earlier_steps, first, count)) break;
          ASSERT_FALSE(HasFailure());
        }
      }
    }
  }
  EXPECT_GT(failures, 100);
  EXPECT_EQ(memory_stats().in_use_bytes, in_use);
  report("steps that ran out of memory", failures);
}

}  // namespace
}  // namespace reel::test
