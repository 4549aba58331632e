# Settings for Reel's own targets. They stay inside this folder when another project adds it.

if(PROJECT_IS_TOP_LEVEL)
  get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(NOT CMAKE_BUILD_TYPE AND NOT is_multi_config)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor
                      -Wno-missing-field-initializers)
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_FIND_FRAMEWORK LAST)  # On macOS, another program's framework may have a png.h of its own.
set(CMAKE_COMPILE_WARNING_AS_ERROR ${REEL_WARNINGS_AS_ERRORS})

if(REEL_SANITIZE)
  add_compile_options(-fsanitize=${REEL_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${REEL_SANITIZE})
  # For kernels, which are inlined whole, and for the tests' own code. These checks find little there
  # that the others do not, and double the time that it takes to compile.
  set(lighter_sanitizers -fno-sanitize=null,vptr,object-size,pointer-overflow)
  if(REEL_SANITIZE MATCHES address)
    list(APPEND lighter_sanitizers -fno-sanitize-address-use-after-scope)
  endif()
endif()

# A kernel gets its vector instructions only by being inlined whole, and is ten times slower without
# them. clang's `flatten` reaches just one call deep, and it has a lower limit for calls in loops.
set(inline_kernels_whole "")
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND NOT REEL_SANITIZE)
  set(inline_kernels_whole -mllvm -inline-threshold=100000 -mllvm -locally-hot-callsite-threshold=100000)
endif()

# Compiles up to that many neighbours in a folder as one file, so their private names must differ.
# Whole folders would leave most cores idle, and need gigabytes for the kernels.
function(compile_in_groups target most_files)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(LENGTH files_in_${folder} count)
    list(APPEND files_in_${folder} ${source})
    math(EXPR number "${count} / ${most_files}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${number})
  endforeach()
endfunction()

# Gives options to the target's sources that match the further arguments, or to their groups. A source
# with options of its own would be left out of its group.
function(add_source_options target options)
  file(GLOB sources ${ARGN})
  set(files "")
  foreach(source IN LISTS sources)
    get_source_file_property(group ${source} UNITY_GROUP)
    if(group)
      set(source ${PROJECT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx)
    endif()
    list(APPEND files ${source})
  endforeach()
  list(REMOVE_DUPLICATES files)
  set_property(SOURCE ${files} APPEND PROPERTY COMPILE_OPTIONS ${options})
endfunction()
