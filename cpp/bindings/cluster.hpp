#pragma once

#include "conversions.hpp"
#include "kernridge/exact/cluster.hpp"

namespace kernridge::bindings {

// Null for None. The object must outlive the result, whose methods take the GIL themselves.
std::unique_ptr<Cluster> as_cluster(py::handle cluster, Index rows);

void bind_cluster(py::module_& module);

}  // namespace kernridge::bindings
