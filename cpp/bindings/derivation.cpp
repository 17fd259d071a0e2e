#include "kernridge/kernels/derivation.hpp"

#include <pybind11/stl.h>

#include <string>
#include <tuple>

#include "conversions.hpp"

namespace kernridge::bindings {
namespace {

using StepFields = std::tuple<std::string, std::vector<double>, std::vector<double>>;
using ColumnFields = std::tuple<Index, Index, std::vector<StepFields>>;

struct Derivation {
  std::vector<DerivedColumn> columns;
};

Derivation derivation_of(const std::vector<ColumnFields>& fields) {
  Derivation result;
  for (const auto& [source, column, steps] : fields) {
    result.columns.push_back({source, column, {}});
    for (const auto& [name, knots, values] : steps) {
      result.columns.back().steps.emplace_back(name, knots, values);
    }
  }
  return result;
}

}  // namespace

void bind_derivation(py::module_& module) {
  py::class_<Derivation>(module, "Derivation", py::module_local()).def(py::init(&derivation_of));

  module.def("derive", [](const Derivation& derivation, const py::list& matrices) {
    std::vector<ConstView> sources;
    for (py::handle matrix : matrices) {
      sources.push_back(as_view(py::reinterpret_borrow<py::array>(matrix)));
    }
    py::array result = new_matrix(sources.at(0).rows(), Index(derivation.columns.size()));
    derive_columns(derivation.columns, sources, as_writable(result));
    return result;
  });
}

}  // namespace kernridge::bindings
