# Objects, since nothing refers to a file that only adds its parsers to the list.
file(GLOB parser_sources CONFIGURE_DEPENDS reliability/*parsers.cpp)
drop_tests_of_absent_features(parser_sources)
add_library(test_parsers OBJECT ${parser_sources})
target_compile_definitions(test_parsers PRIVATE REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_parsers PRIVATE -O0)
target_link_libraries(test_parsers PUBLIC reel::data PRIVATE ZLIB::ZLIB)

if(REEL_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer reliability/fuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE test_parsers -fsanitize=fuzzer)
endif()

# A program of their own, because one of them replaces the allocation functions.
file(GLOB trial_sources CONFIGURE_DEPENDS reliability/*_trial.cpp reliability/*_calls.cpp)
add_test_program(trials ${trial_sources})
target_link_libraries(trials PRIVATE test_parsers)
add_test(NAME Trials COMMAND trials --gtest_brief=1)
