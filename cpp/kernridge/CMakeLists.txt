file(GLOB sources CONFIGURE_DEPENDS */*.cpp)

# Double-double arithmetic recovers the error of each operation, which fusing two would change.
if(NOT MSVC)
  file(GLOB unfused CONFIGURE_DEPENDS extended/*.cpp)
  set_source_files_properties(${unfused} PROPERTIES COMPILE_OPTIONS -ffp-contract=off
                                                    SKIP_PRECOMPILE_HEADERS ON)
endif()

foreach(variant IN LISTS KERNRIDGE_VARIANTS)
  set(core kernridge_core_${variant})
  add_library(${core} STATIC ${sources})
  target_include_directories(${core} PUBLIC ${PROJECT_SOURCE_DIR}/cpp)
  target_compile_definitions(${core} PUBLIC EIGEN_DONT_PARALLELIZE)
  target_compile_options(${core} PUBLIC ${KERNRIDGE_FLAGS_${variant}})
  target_link_libraries(${core} PUBLIC Eigen3::Eigen PRIVATE Threads::Threads)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${core} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  target_precompile_headers(${core} PRIVATE base/types.hpp)
  kernridge_warnings(${core})
endforeach()
