include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/reel)
get_target_property(reel_type reel TYPE)

install(TARGETS reel EXPORT reel-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT reel-targets NAMESPACE reel:: DESTINATION ${package_dir})
install(TARGETS reel_data EXPORT reel-data-targets)
install(EXPORT reel-data-targets NAMESPACE reel:: DESTINATION ${package_dir})
if(TARGET reel_dist)
  install(TARGETS reel_dist EXPORT reel-dist-targets)
  install(EXPORT reel-dist-targets NAMESPACE reel:: DESTINATION ${package_dir})
endif()
foreach(header IN LISTS reel_public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/reel/${folder})
endforeach()

configure_file(${CMAKE_CURRENT_LIST_DIR}/reel-config.cmake.in reel-config.cmake @ONLY)
write_basic_package_version_file(reel-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/reel-config.cmake
  ${PROJECT_BINARY_DIR}/reel-config-version.cmake
  ${CMAKE_CURRENT_LIST_DIR}/FindReelCBLAS.cmake
  ${CMAKE_CURRENT_LIST_DIR}/find_data_library.cmake
  DESTINATION ${package_dir})

# A static library leaves linking its dependencies, which are the further arguments, to the program.
function(install_pkg_config target pc_requires)
  string(REPLACE _ - pc_name ${target})
  set(folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
             OUTPUT_VARIABLE prefix_from_pc)
  set(files "")
  foreach(library IN LISTS ARGN)
    if(TARGET ${library})
      set(library $<TARGET_LINKER_FILE:${library}>)
    endif()
    list(APPEND files ${library})
  endforeach()
  if(reel_type STREQUAL "STATIC_LIBRARY")
    list(JOIN files " " pc_dependencies)
  endif()
  file(READ ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/reel.pc.in template)
  string(CONFIGURE "${template}" content @ONLY)
  file(GENERATE OUTPUT $<CONFIG>/${pc_name}.pc CONTENT "${content}")
  install(FILES ${PROJECT_BINARY_DIR}/$<CONFIG>/${pc_name}.pc DESTINATION ${folder})
endfunction()

set(linked hwy::hwy fmt::fmt ZLIB::ZLIB -pthread)
if(CMAKE_DL_LIBS)
  list(APPEND linked -l${CMAKE_DL_LIBS})
endif()
if(reel_uses_blas)
  get_target_property(blas ReelCBLAS::CBLAS INTERFACE_LINK_LIBRARIES)
  list(APPEND linked ${blas})
endif()
if(CUDAToolkit_FOUND)
  list(APPEND linked CUDA::cudart_static CUDA::cublas CUDA::cublasLt CUDA::cusolver
       ${reel_cudnn_libraries} -lrt)
endif()
install_pkg_config(reel "" ${linked})
install_pkg_config(reel_data reel ${data_targets})
if(TARGET reel_dist)
  list(FILTER nccl EXCLUDE REGEX simulated)
  install_pkg_config(reel_dist reel ${MPI_CXX_LIBRARIES} ${nccl})
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
