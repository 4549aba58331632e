# The target reel::data: every source in data/. The sources that use a feature's libraries are in
# data/FEATURE/. Where one of those is missing, that folder's absent.cpp takes their place, and throws.

include(${CMAKE_CURRENT_LIST_DIR}/find_data_library.cmake)

collect_library(data_sources data.h data)

set(data_libraries "")
set(data_include_dirs "")
set(reel_absent_features "")

function(add_data_feature feature)
  cmake_parse_arguments(PARSE_ARGV 1 needs "" PACKAGES "LIBRARIES;HEADERS")
  set(is_found TRUE)
  foreach(library header IN ZIP_LISTS needs_LIBRARIES needs_HEADERS)
    reel_find_data_library(${library})
    find_path(REEL_${library}_INCLUDE_DIR ${header})
    mark_as_advanced(REEL_${library}_INCLUDE_DIR)
    if(NOT REEL_${library}_LIBRARY OR NOT REEL_${library}_INCLUDE_DIR)
      set(is_found FALSE)
    endif()
    list(APPEND folders ${REEL_${library}_INCLUDE_DIR})
  endforeach()

  file(GLOB left_out data/${feature}/*.cpp)
  if(is_found)
    list(FILTER left_out INCLUDE REGEX /absent.cpp$)
    list(APPEND data_libraries ${needs_LIBRARIES})
    list(APPEND data_include_dirs ${folders})
  else()
    message(STATUS "Reel: reel::data is built without its ${feature} feature, which needs ${needs_PACKAGES}")
    list(FILTER left_out EXCLUDE REGEX /absent.cpp$)
    list(APPEND reel_absent_features ${feature})
  endif()
  list(REMOVE_ITEM data_sources ${left_out})
  return(PROPAGATE data_sources data_libraries data_include_dirs reel_absent_features)
endfunction()

add_data_feature(csv LIBRARIES csv HEADERS csv.h PACKAGES libcsv-dev)
add_data_feature(image LIBRARIES jpeg png HEADERS jpeglib.h png.h PACKAGES "libjpeg-dev and libpng-dev")
add_data_feature(tokenizer LIBRARIES pcre2-8 utf8proc HEADERS pcre2.h utf8proc.h
                 PACKAGES "libpcre2-dev and libutf8proc-dev")
list(TRANSFORM data_libraries PREPEND ReelData:: OUTPUT_VARIABLE data_targets)

add_reel_library(reel_data ${data_sources})
add_library(reel::data ALIAS reel_data)
add_source_options(reel_data "${inline_kernels_whole}" data/internal/*.cpp)
set_target_properties(reel_data PROPERTIES EXPORT_NAME data)
target_include_directories(reel_data SYSTEM PRIVATE ${data_include_dirs})
target_link_libraries(reel_data PUBLIC reel PRIVATE
  ${data_targets} fmt::fmt hwy::hwy Threads::Threads ZLIB::ZLIB
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Takes out of a list of tests those of the absent features, whose files' names begin with theirs.
function(drop_tests_of_absent_features list_name)
  foreach(feature IN LISTS reel_absent_features)
    list(FILTER ${list_name} EXCLUDE REGEX "/(data|reliability)/${feature}[^/]*$")
  endforeach()
  return(PROPAGATE ${list_name})
endfunction()
