# The target reel::dist, where there is an MPI. Nothing else in the library depends on it.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 COMPONENTS CXX)
if(NOT MPI_FOUND)
  return()
endif()

collect_library(dist_sources dist.h dist)

set(nccl "")
if(REEL_CUDA STREQUAL "SIMULATED")
  add_library(reel_simulated_nccl STATIC tests/simulator/nccl.cpp)
  set_target_properties(reel_simulated_nccl PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(reel_simulated_nccl PUBLIC reel_simulator PRIVATE MPI::MPI_CXX)
  set(nccl $<BUILD_INTERFACE:reel_simulated_nccl>)
elseif(REEL_CUDA AND REEL_NCCL)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    set(nccl ${NCCL_LIBRARY} CUDA::cudart_static)
    set_source_files_properties(dist/cuda/nccl.cpp dist/cuda/watched_nccl.cpp
                                PROPERTIES INCLUDE_DIRECTORIES ${NCCL_INCLUDE_DIR})
  endif()
endif()
if(nccl)
  list(FILTER dist_sources EXCLUDE REGEX /no_nccl.cpp$)
else()
  list(FILTER dist_sources EXCLUDE REGEX /cuda/[^/]*$)
endif()

add_reel_library(reel_dist ${dist_sources})
add_library(reel::dist ALIAS reel_dist)
set_target_properties(reel_dist PROPERTIES EXPORT_NAME dist)
target_compile_definitions(reel_dist PRIVATE $<$<BOOL:${REEL_CUDA}>:REEL_CUDA>)
target_link_libraries(reel_dist PUBLIC reel PRIVATE MPI::MPI_CXX fmt::fmt Threads::Threads ${nccl})
if(REEL_SANITIZE)
  target_compile_options(reel_dist PRIVATE -O0)  # It has no kernels, and compiles sooner so.
endif()
