# The target reel::reel: every source in the folders below. A header is public unless it is in a
# subfolder, such as internal/ or cpu/, or in kernels/.

set(reel_folders base backend tensor kernels autograd ops hooks optim nn io)

find_package(hwy 1.0 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)  # Asked for 3.4, an Eigen 5 would say that it does not fit.
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "Reel needs Eigen 3.4 or later, and found ${Eigen3_VERSION} in ${Eigen3_DIR}")
endif()
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.4 REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
set(reel_uses_blas OFF)
if(REEL_BLAS)
  list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
  find_package(ReelCBLAS)
  set(reel_uses_blas ${ReelCBLAS_FOUND})
endif()

set(reel_include_dir ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${reel_include_dir}/reel)
set(reel_public_headers "")

# Lists the sources of a library, whose further arguments are its folders, and adds its public headers.
# Headers sit beside their sources, so links give them their installed names, <reel/FOLDER/...>.
function(collect_library sources main_header)
  foreach(entry IN LISTS ARGN main_header)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${reel_include_dir}/reel/${entry} SYMBOLIC)
  endforeach()
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE source_patterns)
  list(TRANSFORM ARGN APPEND /*.h OUTPUT_VARIABLE header_patterns)
  file(GLOB_RECURSE ${sources} CONFIGURE_DEPENDS ${source_patterns})
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${main_header} ${header_patterns})
  list(APPEND reel_public_headers ${headers})
  return(PROPAGATE ${sources} reel_public_headers)
endfunction()

collect_library(reel_sources reel.h ${reel_folders})
list(FILTER reel_public_headers EXCLUDE REGEX ^kernels/)
if(reel_uses_blas)
  list(FILTER reel_sources EXCLUDE REGEX /gemm_eigen.cpp$)
  set(gemm_library ReelCBLAS::CBLAS)
else()
  list(FILTER reel_sources EXCLUDE REGEX /gemm_cblas.cpp$)
endif()
if(reel_uses_blas AND ReelCBLAS_HAS_LAPACK)
  list(FILTER reel_sources EXCLUDE REGEX /factorize_eigen.cpp$)
else()
  list(FILTER reel_sources EXCLUDE REGEX /factorize_lapack.cpp$)
endif()

if(REEL_CUDA)
  list(FILTER reel_sources EXCLUDE REGEX "/(no_cuda|cudnn).cpp$")
else()
  list(FILTER reel_sources EXCLUDE REGEX /cuda/[^/]*$)
endif()

function(add_reel_library name)
  add_library(${name} ${ARGN})
  if(REEL_UNITY_LIBRARY)
    compile_in_groups(${name} 20)
  endif()
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>
    INSTALL_RPATH_USE_LINK_PATH ON)
  target_compile_options(${name} PRIVATE
    # A project that adds Reel and sets no build type would get kernels a hundred times slower.
    $<$<CONFIG:>:-O3>
    # Whatever flags a parent project has: IEEE results, and no fused multiply-add but the written
    # ones, so that an element's bits do not depend on the loop that reaches it.
    -fno-fast-math -ffp-contract=off
    # A short loop that happens to straddle a cache line takes up to 40% longer.
    $<$<CONFIG:Release>:-falign-loops=32>
    $<$<NOT:$<PLATFORM_ID:Darwin>>:-fno-semantic-interposition>)
endfunction()

add_reel_library(reel ${reel_sources})
add_library(reel::reel ALIAS reel)
target_compile_features(reel PUBLIC cxx_std_20)
target_include_directories(reel PUBLIC $<BUILD_INTERFACE:${reel_include_dir}>)
target_link_libraries(reel PRIVATE
  hwy::hwy fmt::fmt Threads::Threads ZLIB::ZLIB ${gemm_library} ${CMAKE_DL_LIBS}
  $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
if(REEL_PRECOMPILE_HEADERS)
  target_precompile_headers(reel PRIVATE <algorithm> <cmath> <functional> <memory> <mutex>
                            <reel/autograd/op.h> <reel/base/internal/fail.h>)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    target_precompile_headers(reel PRIVATE <immintrin.h>)
  endif()
endif()
set(cpu_kernel_sources backend/cpu/*.cpp tensor/internal/*.cpp kernels/cpu/*.cpp)
if(REEL_SANITIZE)
  add_source_options(reel "${lighter_sanitizers}" ${cpu_kernel_sources} ops/*.cpp ops/internal/*.cpp
                     kernels/cuda/*.cu optim/cuda/*.cu tensor/cuda/*.cu)
  # These leave their group, so that the rest of the optimizer keeps every check.
  file(GLOB rule_sources optim/*_rules.cpp)
  set_source_files_properties(${rule_sources} PROPERTIES COMPILE_OPTIONS "${lighter_sanitizers}")
endif()
add_source_options(reel "${inline_kernels_whole}" ${cpu_kernel_sources} optim/*_rules.cpp
                   optim/internal/*.cpp)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT REEL_SANITIZE)
  # In a group of files, g++ would run out of room to inline before it reached the tape's hot paths.
  add_source_options(reel --param=inline-unit-growth=100 autograd/*.cpp autograd/internal/*.cpp)
endif()
if(REEL_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/cuda.cmake)
endif()
