find_package(CLI11 2 REQUIRED)

add_executable(quickstart quickstart.cpp)
target_link_libraries(quickstart PRIVATE reel::reel)

add_executable(train train/main.cpp train/flags.cpp train/loss_curve.cpp train/progress_bar.cpp)
target_link_libraries(train PRIVATE reel::reel CLI11::CLI11 fmt::fmt)
set_target_properties(quickstart train PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
