# Tests of reel::dist, under mpiexec. Open MPI needs these settings for few cores and for containers.

set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_PREFLAGS} ${MPIEXEC_NUMPROC_FLAG})
set(mpi_settings OMP_NUM_THREADS=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe  # Its name from version 5 on.
    OMPI_MCA_mpi_yield_when_idle=1
    ASAN_OPTIONS=detect_leaks=0  # Open MPI keeps much of what it allocates.
    TSAN_OPTIONS=ignore_noninstrumented_modules=1:detect_deadlocks=0)

function(add_dist_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${mpi_settings};${test_ENVIRONMENT}" LABELS ranks PROCESSORS 2 SKIP_RETURN_CODE 77)
endfunction()

file(GLOB dist_test_sources CONFIGURE_DEPENDS dist/*_test.cpp)
add_test_program(dist_tests ${dist_test_sources})
target_link_libraries(dist_tests PRIVATE reel::dist MPI::MPI_CXX)
add_custom_target(on_ranks DEPENDS dist_tests)  # What the tests with the label "ranks" run.
if(TARGET reel_simulator)
  target_link_libraries(dist_tests PRIVATE reel_simulated_nccl)
  target_compile_definitions(dist_tests PRIVATE REEL_SIMULATED)
endif()
set(run $<TARGET_FILE:dist_tests> --gtest_brief=1)
if(is_fast)
  target_compile_definitions(dist_tests PRIVATE REEL_ONE_CASE_IN=1)
  set(rank_counts 2 3 4)
else()
  target_compile_definitions(dist_tests PRIVATE REEL_ONE_CASE_IN=47)
  set(rank_counts 3)
endif()
foreach(count IN LISTS rank_counts)
  add_dist_test(Dist.On${count}Ranks COMMAND ${launcher} ${count} ${run})
endforeach()
add_dist_test(${gpu}.Dist COMMAND ${launcher} 2 ${run} --device cuda)
if(TARGET reel_simulator)
  add_dist_test(${gpu}.DistThroughTheHost COMMAND ${launcher} 2 ${run} --device cuda
                ENVIRONMENT SIMULATOR_SHARES_CARDS=1)
  # The order of a sum's terms shows only from three on.
  add_dist_test(${gpu}.DistOn3Ranks COMMAND ${launcher} 3 ${run} --gtest_filter=OverNccl.* --device cuda)
endif()

if(is_fast)
  add_executable(job dist/job.cpp)
  target_compile_options(job PRIVATE -O0)
  target_link_libraries(job PRIVATE reel::dist MPI::MPI_CXX)
  add_dist_test(Dist.Jobs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/dist/jobs.sh $<TARGET_FILE:job> ${launcher})
  add_dist_test(Examples.Ranks COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/ranks.sh
                $<TARGET_FILE:train> $<TARGET_FILE:word2vec>)
  add_dependencies(on_ranks job train word2vec)
endif()
