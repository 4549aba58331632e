#pragma once

#include <reel/backend/cpu/blas_choice.h>
#include <reel/backend/cpu/openmp.h>
#include <reel/base/internal/loaded_function.h>
#include <reel/base/internal/mutex.h>

namespace reel::detail {

/// Lives for a call to the BLAS or its LAPACK. It keeps the library on the calling thread, and
/// other threads out of one that is not thread-safe.
class BlasCall {
 public:
  static BlasFacts loaded_library() {
    const Vendor& loaded = vendor();
    if (loaded.threading != nullptr && loaded.core != nullptr)
      return {loaded.threading() != Vendor::kSerial, loaded.core()};
    return {.is_thread_safe = loaded.is_mkl_or_blis};
  }

  // A library built on OpenMP follows this thread's setting. OpenBLAS's pthread build has only a
  // process-wide one.
  BlasCall() {
    if (!loaded_library().is_thread_safe) alone_.lock();
    [[maybe_unused]] static const bool once = [] {
      const bool has_own_pool =
          vendor().threading != nullptr && vendor().threading() == Vendor::kPthreads;
      if (has_own_pool) loaded_function<void(int)>("openblas_set_num_threads")(1);
      return has_own_pool;
    }();
    if (openmp().max_threads == nullptr) return;
    saved_threads_ = openmp().max_threads();
    openmp().set_num_threads(1);
  }
  BlasCall(const BlasCall&) = delete;
  BlasCall& operator=(const BlasCall&) = delete;
  ~BlasCall() {
    if (saved_threads_ > 0) openmp().set_num_threads(saved_threads_);
  }

 private:
  struct Vendor {
    static constexpr int kSerial = 0, kPthreads = 1;

    int (*threading)() = loaded_function<int()>("openblas_get_parallel");
    char* (*core)() = loaded_function<char*()>("openblas_get_corename");
    bool is_mkl_or_blis = loaded_function<void()>("mkl_get_version_string") != nullptr ||
                          loaded_function<void()>("bli_info_get_version_str") != nullptr;
  };

  static const Vendor& vendor() {
    static const Vendor loaded;
    return loaded;
  }

  static inline constinit Mutex one_at_a_time;

  // A fork waits for the call too, since the library has locks of its own.
  ForkLock beside_other_calls_;
  std::scoped_lock<ForkLock> no_fork_{beside_other_calls_};
  std::unique_lock<Mutex> alone_{one_at_a_time, std::defer_lock};
  int saved_threads_ = 0;
};

}  // namespace reel::detail
