# Two programs, because each library brings its own OpenMP and BLAS. compare.py runs them in turn.
set(REEL_LIBTORCH_DIR "" CACHE PATH "A folder with libtorch's include/ and lib/, for the comparison")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(benchmark REQUIRED)
add_library(bench_workloads OBJECT workloads.cpp)
target_compile_features(bench_workloads PUBLIC cxx_std_20)
target_link_libraries(bench_workloads PUBLIC benchmark::benchmark Threads::Threads)

add_executable(bench_reel reel_side.cpp reel_fused.cpp by_hand.cpp)
target_link_libraries(bench_reel PRIVATE reel::reel bench_workloads hwy::hwy)

add_executable(bench_start_up start_up.cpp)
target_link_libraries(bench_start_up PRIVATE reel::reel)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__GLIBC__ cstdlib REEL_HAS_GLIBC)
if(REEL_HAS_GLIBC AND NOT REEL_SANITIZE)
  add_executable(bench_warm_steps warm_steps.cpp)
  target_link_libraries(bench_warm_steps PRIVATE reel::reel bench_workloads)
endif()

foreach(topic IN ITEMS accumulation optimizers)
  add_executable(bench_${topic} ${topic}.cpp)
  target_link_libraries(bench_${topic} PRIVATE reel::reel bench_workloads)
endforeach()

# Reel's sides of the scripts with these names.
add_executable(bench_images images.cpp)
add_executable(bench_tokenizer tokenizer.cpp)
add_executable(bench_lora lora.cpp ../examples/finetune/config.cpp)
target_compile_options(bench_lora PRIVATE -O0)  # Its speed is the library's.
foreach(topic IN ITEMS images tokenizer lora)
  target_link_libraries(bench_${topic} PRIVATE reel::data fmt::fmt nlohmann_json::nlohmann_json)
endforeach()

add_executable(sweep_reel sweep/reel_ops.cpp)
target_link_libraries(sweep_reel PRIVATE reel::reel bench_workloads)

# Reel's side of gpu_bench.py.
add_library(bench_gpu_workloads OBJECT gpu_workloads.cpp)
target_link_libraries(bench_gpu_workloads PUBLIC reel::reel)
add_executable(bench_gpu gpu_side.cpp gpu_methods.cpp)
target_link_libraries(bench_gpu PRIVATE bench_gpu_workloads bench_workloads)
if(TARGET reel_simulator)
  add_executable(bench_counts gpu_counts.cpp)
  target_link_libraries(bench_counts PRIVATE bench_gpu_workloads bench_workloads reel_simulator)
endif()

if(REEL_LIBTORCH_DIR)
  add_executable(bench_libtorch libtorch_side.cpp)
  add_executable(sweep_libtorch sweep/libtorch_ops.cpp)
  # Not find_package(Torch): in a CUDA build of libtorch, that needs the CUDA toolkit.
  foreach(twin IN ITEMS bench_libtorch sweep_libtorch)
    target_include_directories(${twin} SYSTEM PRIVATE
      ${REEL_LIBTORCH_DIR}/include ${REEL_LIBTORCH_DIR}/include/torch/csrc/api/include)
    target_link_directories(${twin} PRIVATE ${REEL_LIBTORCH_DIR}/lib)
    target_link_libraries(${twin} PRIVATE bench_workloads torch_cpu c10)
  endforeach()
endif()
