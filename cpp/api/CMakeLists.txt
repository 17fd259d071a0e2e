include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Shared, so that the linker cannot mix its Eigen code with a user's for another instruction set.
add_library(kernridge SHARED kernridge.cpp settled_kernel.cpp variance.cpp)
add_library(kernridge::kernridge ALIAS kernridge)
set_target_properties(kernridge PROPERTIES
  DEFINE_SYMBOL KERNRIDGE_EXPORTS VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(kernridge INTERFACE cxx_std_17)
target_include_directories(kernridge PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR};${PROJECT_SOURCE_DIR}/cpp>"
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(kernridge PUBLIC Eigen3::Eigen PRIVATE kernridge_core_${KERNRIDGE_MAIN_VARIANT})
kernridge_warnings(kernridge)

set(include_dir ${CMAKE_INSTALL_INCLUDEDIR}/kernridge)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kernridge)
install(TARGETS kernridge EXPORT kernridgeTargets)
install(EXPORT kernridgeTargets NAMESPACE kernridge:: DESTINATION ${package_dir})
install(FILES kernridge/kernridge.hpp kernridge/kernels.hpp DESTINATION ${include_dir})
install(FILES ../kernridge/base/errors.hpp DESTINATION ${include_dir}/base)
if(KERNRIDGE_EIGEN_DIR)
  install(DIRECTORY ${KERNRIDGE_EIGEN_DIR}/ DESTINATION ${include_dir}/eigen)
endif()

configure_package_config_file(${PROJECT_SOURCE_DIR}/cmake/kernridgeConfig.cmake.in kernridgeConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS include_dir)
write_basic_package_version_file(kernridgeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kernridgeConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/kernridgeConfigVersion.cmake DESTINATION ${package_dir})
