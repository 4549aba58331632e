# Finds one of the C libraries behind reel::data, as ReelData::NAME. They have no way in common to
# describe themselves: some come with a CMake package, some with pkg-config, and libcsv with neither.

function(reel_find_data_library name)
  find_library(REEL_${name}_LIBRARY ${name})
  mark_as_advanced(REEL_${name}_LIBRARY)
  if(REEL_${name}_LIBRARY AND NOT TARGET ReelData::${name})
    add_library(ReelData::${name} UNKNOWN IMPORTED)
    set_target_properties(ReelData::${name} PROPERTIES IMPORTED_LOCATION ${REEL_${name}_LIBRARY})
  endif()
endfunction()
