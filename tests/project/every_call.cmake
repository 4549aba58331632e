# Programs that use every public name. Building them is the test, so ctest has nothing to run.

add_executable(every_call project/every_call/main.cpp)
target_compile_options(every_call PRIVATE -O0)
target_link_libraries(every_call PRIVATE reel::reel Eigen3::Eigen)

add_executable(every_data_call project/every_call/data_main.cpp)
target_compile_options(every_data_call PRIVATE -O0)
target_link_libraries(every_data_call PRIVATE reel::data)

if(TARGET reel_dist)
  add_executable(every_dist_call project/every_call/dist_main.cpp)
  target_compile_options(every_dist_call PRIVATE -O0)
  target_link_libraries(every_dist_call PRIVATE reel::dist MPI::MPI_CXX)
endif()
