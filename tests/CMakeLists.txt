set(REEL_GOOGLETEST_SOURCE "" CACHE PATH "GoogleTest's source, where the installed one does not link")
if(REEL_GOOGLETEST_SOURCE)
  block()
    set(BUILD_GMOCK OFF CACHE INTERNAL "")
    set(INSTALL_GTEST OFF CACHE INTERNAL "")
    set(CMAKE_CXX_FLAGS_RELEASE -w)
    add_subdirectory(${REEL_GOOGLETEST_SOURCE} googletest EXCLUDE_FROM_ALL SYSTEM)
  endblock()
else()
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Some tests take minutes unless the library is optimized and runs at full speed.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT REEL_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(is_fast TRUE)
endif()

# Tests are built with no optimization: their speed is the library's.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
set_target_properties(test_support PROPERTIES UNITY_BUILD ${REEL_UNITY_TESTS})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_support PUBLIC -O0)
target_link_libraries(test_support PUBLIC reel::reel GTest::gtest ZLIB::ZLIB Eigen3::Eigen)
if(TARGET reel_simulator)
  target_compile_definitions(test_support PUBLIC REEL_SIMULATED)
elseif(TARGET reel_cudnn)
  target_compile_definitions(test_support PUBLIC REEL_TESTS_HAVE_CUDNN)
endif()
if(REEL_SANITIZE)
  target_compile_options(test_support PUBLIC ${lighter_sanitizers})
endif()

function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
  if(REEL_UNITY_TESTS)
    compile_in_groups(${name} 40)
  endif()
endfunction()

set(REEL_TEST_FOLDERS * CACHE STRING "The folders whose tests unit_tests holds")
list(TRANSFORM REEL_TEST_FOLDERS APPEND /*_test.cpp OUTPUT_VARIABLE test_patterns)
file(GLOB test_sources CONFIGURE_DEPENDS ${test_patterns})
list(FILTER test_sources EXCLUDE REGEX /dist/[^/]*$)
if(NOT TARGET reel_simulator)
  list(FILTER test_sources EXCLUDE REGEX /simulator/[^/]*$)
endif()
drop_tests_of_absent_features(test_sources)
add_test_program(unit_tests ${test_sources})
target_link_libraries(unit_tests PRIVATE reel::data)
if(TARGET reel_simulator)
  target_link_libraries(unit_tests PRIVATE reel_simulator)
endif()
find_package(OpenMP COMPONENTS CXX)  # As a user's program may have it.
if(OpenMP_FOUND AND NOT REEL_SANITIZE MATCHES thread)  # That cannot see OpenMP's own barriers.
  target_link_libraries(unit_tests PRIVATE OpenMP::OpenMP_CXX)
endif()
if(reel_uses_blas)
  target_link_libraries(unit_tests PRIVATE ReelCBLAS::CBLAS)
  target_compile_definitions(unit_tests PRIVATE REEL_TESTS_HAVE_CBLAS)
endif()
if(REEL_PRECOMPILE_HEADERS)
  target_precompile_headers(unit_tests PRIVATE support/support.h)
endif()

# Starting the program takes longer than most tests, so `./dev test` runs them in shards unless it is
# given flags.
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES LABELS single)
foreach(shard RANGE 7)
  add_test(NAME Shard.${shard} COMMAND unit_tests --gtest_brief=1)
  set_tests_properties(Shard.${shard} PROPERTIES
    LABELS shard ENVIRONMENT "GTEST_TOTAL_SHARDS=8;GTEST_SHARD_INDEX=${shard}")
endforeach()

# The same tests on a GPU, which are skipped without one. A run on the simulator has its own name.
set(gpu Cuda)
if(TARGET reel_simulator)
  set(gpu Simulated)
endif()
foreach(shard RANGE 3)
  add_test(NAME ${gpu}.Shard.${shard} COMMAND unit_tests --gtest_brief=1 --device cuda)
  set_tests_properties(${gpu}.Shard.${shard} PROPERTIES
    SKIP_RETURN_CODE 77 ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
endforeach()

if(TARGET reel_dist)
  include(dist/dist.cmake)
endif()

if(NOT REEL_SANITIZE MATCHES thread) # It allows no replaced allocation functions.
  include(reliability/reliability.cmake)
endif()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__GLIBC__ cstdlib REEL_HAS_GLIBC)
if(REEL_HAS_GLIBC AND NOT REEL_SANITIZE)
  add_executable(warm_step project/warm_step.cpp)
  target_link_libraries(warm_step PRIVATE reel::reel GTest::gtest_main)
  gtest_discover_tests(warm_step DISCOVERY_MODE PRE_TEST)
endif()

if(NOT REEL_SANITIZE)
  include(project/docs.cmake)
  include(project/every_call.cmake)
endif()

# tools/golden/event_log.py has TensorBoard read what this writes.
add_executable(event_log_run EXCLUDE_FROM_ALL ../tools/golden/event_log_run.cpp)
target_link_libraries(event_log_run PRIVATE reel::reel)

add_test(NAME Examples.HooksTour COMMAND hooks_tour)
set_tests_properties(Examples.HooksTour PROPERTIES
  PASS_REGULAR_EXPRESSION "stored: .3, 6.*w: . -8, -10.*an infinity.*0.25.*gradients: calls 3")

if(NOT CMAKE_CROSSCOMPILING)  # A script cannot start a program for another processor.
  add_test(NAME Examples.Devices COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/devices.sh
           $<TARGET_FILE:lion> $<TARGET_FILE:hooks_tour> $<TARGET_FILE:gradient_penalty>)
endif()

# Runs an example's script alone, with the further arguments, and on ranks.
function(add_example_tests name)
  string(TOLOWER ${name} example)
  set(command ${CMAKE_CURRENT_SOURCE_DIR}/examples/${example}.sh $<TARGET_FILE:${example}>)
  add_test(NAME Examples.${name} COMMAND ${command} alone ${ARGN})
  if(TARGET reel_dist)
    add_dist_test(Examples.${name}OnRanks COMMAND ${command} ranks)
    add_dependencies(on_ranks ${example})
  endif()
endfunction()

if(is_fast AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_test(NAME KernelsAreInlinedWhole COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/project/inlined_kernels.sh
           ${CMAKE_NM} $<TARGET_FILE:reel>)
endif()

if(is_fast)
  # The clouds are 5 apart.
  add_test(NAME Examples.GradientPenalty COMMAND gradient_penalty)
  set_tests_properties(Examples.GradientPenalty PROPERTIES
    PASS_REGULAR_EXPRESSION "step 1000: slope 1.0[0-5], distance 5.[012]")
  add_test(NAME Examples.Lion COMMAND lion)
  set_tests_properties(Examples.Lion PROPERTIES PASS_REGULAR_EXPRESSION "step 500: loss 0\\.00")
  add_test(NAME Examples.PhysicsInformed COMMAND physics_informed)
  add_test(NAME Examples.ResidualNetwork COMMAND residual_network)
  set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/examples)
  add_test(NAME Examples.Train COMMAND ${scripts}/train.sh $<TARGET_FILE:train>)
  add_test(NAME Examples.Word2Vec COMMAND ${scripts}/word2vec.sh $<TARGET_FILE:word2vec>)
  set_tests_properties(Examples.Train Examples.Word2Vec PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON)
  add_test(NAME Examples.Lstm COMMAND ${scripts}/lstm.sh $<TARGET_FILE:lstm>)
  if(NOT csv IN_LIST reel_absent_features)
    add_example_tests(Recommend ${PROJECT_SOURCE_DIR}/build/movielens.csv)
    set_tests_properties(Examples.Recommend PROPERTIES SKIP_RETURN_CODE 77)
  endif()
  if(NOT image IN_LIST reel_absent_features)
    add_example_tests(Classify)
  endif()
  if(NOT tokenizer IN_LIST reel_absent_features)
    add_example_tests(Finetune)
    add_test(NAME Examples.Gpt2 COMMAND ${scripts}/gpt2.sh $<TARGET_FILE:gpt2> $<TARGET_FILE:gpt2_check>)
  endif()
endif()

if(REEL_INSTALL AND NOT REEL_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME Package.FindPackage COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check.sh
           installed ${PROJECT_BINARY_DIR} -G ${CMAKE_GENERATOR}
           -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
endif()
