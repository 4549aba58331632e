#pragma once

#include <reel/base/internal/loaded_function.h>

namespace reel::detail {

/// Reel links no OpenMP, but heeds one that the program or its BLAS has loaded as a shared library.
/// Without one these are null.
struct OpenMp {
  int (*in_parallel)() = loaded_function<int()>("omp_in_parallel");
  int (*max_threads)() = loaded_function<int()>("omp_get_max_threads");
  void (*set_num_threads)(int) = loaded_function<void(int)>("omp_set_num_threads");
  int (*num_places)() = loaded_function<int()>("omp_get_num_places");
  int (*place_num_procs)(int) = loaded_function<int(int)>("omp_get_place_num_procs");
  void (*place_proc_ids)(int, int*) = loaded_function<void(int, int*)>("omp_get_place_proc_ids");

  bool is_in_region() const { return in_parallel != nullptr && in_parallel() != 0; }
};

inline const OpenMp& openmp() noexcept {
  static const OpenMp loaded;
  return loaded;
}

}  // namespace reel::detail
