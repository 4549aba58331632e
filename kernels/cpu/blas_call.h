#pragma once

#include <omp.h>

#include <reel/backend/cpu/blas_choice.h>
#include <reel/base/internal/mutex.h>

extern "C" {
[[gnu::weak]] int openblas_get_parallel();
[[gnu::weak]] char* openblas_get_corename();
[[gnu::weak]] void openblas_set_num_threads(int count);
// Only to tell that these libraries are there.
[[gnu::weak]] void mkl_get_version_string(char* text, int length);
[[gnu::weak]] const char* bli_info_get_version_str();
}

namespace reel::detail {

/// Lives for a call to the BLAS or its LAPACK. It keeps the library on the calling thread, and
/// other threads out of one that is not thread-safe.
class BlasCall {
 public:
  static BlasFacts loaded_library() {
    constexpr int kSerial = 0;
    if (openblas_get_parallel != nullptr && openblas_get_corename != nullptr)
      return {openblas_get_parallel() != kSerial, openblas_get_corename()};
    return {.is_thread_safe =
                mkl_get_version_string != nullptr || bli_info_get_version_str != nullptr};
  }

  // A library built on OpenMP follows this thread's setting. OpenBLAS's pthread build has only a
  // process-wide one.
  BlasCall() {
    if (!loaded_library().is_thread_safe) alone_.lock();
    constexpr int kPthreads = 1;
    [[maybe_unused]] static const bool once = [] {
      const bool has_own_pool =
          openblas_get_parallel != nullptr && openblas_get_parallel() == kPthreads;
      if (has_own_pool) openblas_set_num_threads(1);
      return has_own_pool;
    }();
    omp_set_num_threads(1);
  }
  BlasCall(const BlasCall&) = delete;
  BlasCall& operator=(const BlasCall&) = delete;
  ~BlasCall() { omp_set_num_threads(saved_threads_); }

 private:
  static inline constinit Mutex one_at_a_time;

  // A fork waits for the call too, since the library has locks of its own.
  ForkLock beside_other_calls_;
  std::scoped_lock<ForkLock> no_fork_{beside_other_calls_};
  std::unique_lock<Mutex> alone_{one_at_a_time, std::defer_lock};
  int saved_threads_ = omp_get_max_threads();
};

}  // namespace reel::detail
