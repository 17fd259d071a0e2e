find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

Python_add_library(_processor MODULE WITH_SOABI processor.cpp)
kernridge_warnings(_processor)
install(TARGETS _processor DESTINATION kernridge)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "processor.cpp$")

foreach(variant IN LISTS KERNRIDGE_VARIANTS)
  set(module _core_${variant})
  pybind11_add_module(${module} NO_EXTRAS ${sources})
  target_compile_definitions(${module} PRIVATE KERNRIDGE_MODULE=${module}
    KERNRIDGE_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  target_link_libraries(${module} PRIVATE kernridge_core_${variant})
  # One translation unit, because each would compile pybind11 again, and little optimisation,
  # because no loop here is hot.
  set_target_properties(${module} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${module} PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O1>)
  kernridge_warnings(${module})
  install(TARGETS ${module} DESTINATION kernridge)
endforeach()
