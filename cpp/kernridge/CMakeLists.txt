file(GLOB sources CONFIGURE_DEPENDS */*.cpp)

# Double-double arithmetic recovers the error of each operation, which fusing two would change.
# A new row's derived columns must equal those of a model that another processor fitted.
if(NOT MSVC)
  file(GLOB unfused CONFIGURE_DEPENDS extended/*.cpp kernels/derivation.cpp)
  set_source_files_properties(${unfused} PROPERTIES COMPILE_OPTIONS -ffp-contract=off
                                                    SKIP_PRECOMPILE_HEADERS ON)
endif()

# A unity build compiles each folder as one file, so that Eigen's templates are instantiated once.
# The innermost loops stay apart, because in a large file the compiler stops inlining.
set(apart "^(tiles/.*|kernels/(column_terms_block|direct_block|expanded_block|integer_block|profile_loops|single_kernel|turned_points)|multipole/chebyshev_basis|series/(product|smoother)|slopes/smooth_kernel)$")
foreach(source IN LISTS sources)
  file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR} ${source})
  cmake_path(REMOVE_EXTENSION name)
  cmake_path(GET name PARENT_PATH folder)
  if(NOT name MATCHES "${apart}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endif()
endforeach()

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
  set_target_properties(${core} PROPERTIES UNITY_BUILD ${KERNRIDGE_UNITY} UNITY_BUILD_MODE GROUP)
  if(KERNRIDGE_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # It takes each included source file for a header.
    target_compile_options(${core} PRIVATE -Wno-subobject-linkage)
  endif()
  target_precompile_headers(${core} PRIVATE base/types.hpp)
  kernridge_warnings(${core})
endforeach()
