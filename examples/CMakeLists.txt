set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

function(add_small_examples)
  foreach(example IN LISTS ARGN)
    add_executable(${example} ${example}.cpp)
    target_link_libraries(${example} PRIVATE reel::reel)
  endforeach()
endfunction()

add_small_examples(quickstart gradient_penalty hooks_tour lion)

if(REEL_SANITIZE AND NOT REEL_SANITIZE MATCHES fuzzer) # No test runs the others there.
  return()
endif()

add_small_examples(physics_informed residual_network)

find_package(CLI11 2 REQUIRED)
add_library(example_common STATIC
  common/command_line.cpp common/files.cpp common/loss_curve.cpp common/progress_bar.cpp
  common/text_model.cpp)
target_link_libraries(example_common PUBLIC reel::reel fmt::fmt PRIVATE CLI11::CLI11)
# CLI11 is slow to optimize, and runs once.
set_source_files_properties(common/command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(train train/main.cpp)
add_executable(word2vec word2vec/main.cpp word2vec/corpus.cpp word2vec/sampler.cpp)
add_executable(recommend recommend/main.cpp recommend/ratings.cpp recommend/samples.cpp)
target_link_libraries(recommend PRIVATE reel::data)
add_executable(lstm lstm.cpp)
target_link_libraries(lstm PRIVATE example_common)

add_executable(models_check models/check.cpp)
target_compile_options(models_check PRIVATE -O0)  # Its speed is the library's.
target_link_libraries(models_check PRIVATE reel::reel fmt::fmt)

add_library(example_ranks STATIC common/ranks.cpp)
target_link_libraries(example_ranks PUBLIC example_common)
if(TARGET reel_dist)
  target_link_libraries(example_ranks PRIVATE reel::dist MPI::MPI_CXX)
  target_compile_definitions(example_ranks PRIVATE REEL_LAUNCHER="${MPIEXEC_EXECUTABLE}")
endif()
foreach(example IN ITEMS train word2vec recommend)
  target_link_libraries(${example} PRIVATE example_ranks)
endforeach()

add_executable(classify
  classify/main.cpp classify/confusion.cpp classify/model_folder.cpp classify/photos.cpp)
add_executable(finetune finetune/main.cpp finetune/config.cpp finetune/results.cpp)
foreach(example IN ITEMS classify finetune)
  target_link_libraries(${example} PRIVATE example_ranks reel::data nlohmann_json::nlohmann_json)
endforeach()

add_library(gpt2_parts STATIC gpt2/folder.cpp)
target_link_libraries(gpt2_parts PUBLIC example_common reel::data PRIVATE nlohmann_json::nlohmann_json)
add_executable(gpt2 gpt2/main.cpp)
add_executable(gpt2_check gpt2/check.cpp)
foreach(program IN ITEMS gpt2 gpt2_check)
  target_link_libraries(${program} PRIVATE gpt2_parts)
endforeach()

# These are slow to optimize, and their speed is the library's.
foreach(program IN ITEMS classify finetune gpt2_parts)
  target_compile_options(${program} PRIVATE -O0)
endforeach()
