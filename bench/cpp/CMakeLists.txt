find_package(benchmark REQUIRED)

add_executable(kernridge_bench core_benchmarks.cpp peak.cpp)
target_link_libraries(kernridge_bench
                      PRIVATE kernridge_core_${KERNRIDGE_MAIN_VARIANT} benchmark::benchmark_main)
kernridge_warnings(kernridge_bench)
