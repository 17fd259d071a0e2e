foreach(variant IN LISTS KERNRIDGE_VARIANTS)
  foreach(topic integers kernels linalg shortcuts solvers structure)
    add_executable(test_${topic}_${variant} test_${topic}.cpp)
    target_link_libraries(test_${topic}_${variant} PRIVATE kernridge_core_${variant})
    kernridge_warnings(test_${topic}_${variant})
    add_test(NAME ${topic}_${variant} COMMAND test_${topic}_${variant})
  endforeach()
endforeach()

add_executable(test_api test_api.cpp)
target_link_libraries(test_api PRIVATE kernridge::kernridge)
kernridge_warnings(test_api)
add_test(NAME api COMMAND test_api)

if(NOT CMAKE_CROSSCOMPILING)
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
  add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
  add_test(NAME installed_example COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR}/examples/cpp ${CMAKE_CURRENT_BINARY_DIR}/example
    --build-generator ${CMAKE_GENERATOR}
    --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                    "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
    --test-command fit_sine)
  set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
  set_tests_properties(installed_example PROPERTIES FIXTURES_REQUIRED installed)
endif()
