# Finds a BLAS with the C interface, as ReelCBLAS::CBLAS. BLA_VENDOR chooses one, as it does for
# FindBLAS; the default is OpenBLAS. ReelCBLAS_HAS_LAPACK tells whether LAPACK is in it too.

include(CheckCXXSourceCompiles)
include(CMakePushCheckState)
include(FindPackageHandleStandardArgs)

function(reel_find_cblas)
  if(NOT BLA_VENDOR AND "$ENV{BLA_VENDOR}" STREQUAL "")
    set(BLA_VENDOR OpenBLAS)
    # Debian prefers OpenBLAS's pthread build where both are installed, and that build has one thread
    # count for the whole process. So look for the OpenMP build in its own folder.
    # Homebrew's is an OpenMP build too, and is kept out of its lib folder.
    if(APPLE)
      set(kegs $ENV{HOMEBREW_PREFIX} /opt/homebrew /usr/local)
      list(TRANSFORM kegs APPEND /opt/openblas/lib)
    else()
      set(kegs "")
    endif()
    find_library(REEL_OPENBLAS_OPENMP openblas PATHS ${kegs} PATH_SUFFIXES openblas-openmp)
    mark_as_advanced(REEL_OPENBLAS_OPENMP)
  endif()
  if(REEL_OPENBLAS_OPENMP AND BLA_VENDOR STREQUAL "OpenBLAS")
    set(libraries ${REEL_OPENBLAS_OPENMP})
  else()
    set(BLA_SIZEOF_INTEGER 4)
    find_package(BLAS QUIET)
    set(libraries ${BLAS_LINKER_FLAGS} ${BLAS_LIBRARIES})
  endif()
  if(NOT libraries)
    return()
  endif()

  cmake_push_check_state(RESET)
  set(CMAKE_REQUIRED_LIBRARIES ${libraries})
  set(CMAKE_REQUIRED_QUIET ON)
  string(MD5 key "${libraries}")
  check_cxx_source_compiles("extern \"C\" void cblas_sgemm(); int main() { cblas_sgemm(); }"
                            REEL_HAS_CBLAS_${key})
  check_cxx_source_compiles("extern \"C\" void dbdsdc_(); int main() { dbdsdc_(); }"
                            REEL_HAS_LAPACK_${key})
  cmake_pop_check_state()
  set(ReelCBLAS_HAS_LAPACK "${REEL_HAS_LAPACK_${key}}" PARENT_SCOPE)
  if(REEL_HAS_CBLAS_${key})
    set(ReelCBLAS_LIBRARIES ${libraries} PARENT_SCOPE)
  endif()
endfunction()

reel_find_cblas()
find_package_handle_standard_args(ReelCBLAS REQUIRED_VARS ReelCBLAS_LIBRARIES)

if(ReelCBLAS_FOUND AND NOT TARGET ReelCBLAS::CBLAS)
  add_library(ReelCBLAS::CBLAS INTERFACE IMPORTED)
  set_target_properties(ReelCBLAS::CBLAS PROPERTIES
                        INTERFACE_LINK_LIBRARIES "${ReelCBLAS_LIBRARIES}")
endif()
