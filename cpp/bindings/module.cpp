#include "cluster.hpp"
#include "conversions.hpp"

PYBIND11_MODULE(KERNRIDGE_MODULE, module) {
  kernridge::bindings::bind_runtime(module);
  kernridge::bindings::bind_kernels(module);
  kernridge::bindings::bind_derivation(module);
  kernridge::bindings::bind_linalg(module);
  kernridge::bindings::bind_multipole(module);
  kernridge::bindings::bind_neighbours(module);
  kernridge::bindings::bind_series(module);
  kernridge::bindings::bind_slopes(module);
  kernridge::bindings::bind_solvers(module);
  kernridge::bindings::bind_cluster(module);
  kernridge::bindings::bind_streaming(module);
  kernridge::bindings::bind_extended(module);
}
