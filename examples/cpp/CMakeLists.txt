cmake_minimum_required(VERSION 3.21)
project(kernridge_example CXX)

find_package(kernridge 0.2 REQUIRED)

add_executable(fit_sine fit_sine.cpp)
target_link_libraries(fit_sine PRIVATE kernridge::kernridge)
