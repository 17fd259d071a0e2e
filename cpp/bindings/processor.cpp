// Built for the baseline instruction set, so that it can run anywhere and say what else can.
// It uses the C API because pybind11 would take twenty seconds to compile for one function.
#include <Python.h>

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
#endif

namespace {

// Best first. The flags of each variant are in cmake/Variants.cmake.
PyObject* supported_variants(PyObject*, PyObject*) {
#if defined(__x86_64__) || defined(_M_X64)
#ifdef _MSC_VER
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](auto bits, unsigned mask) { return (unsigned(bits) & mask) == mask; };
  const auto saved_state = has(basic[2], 1u << 27) ? _xgetbv(0) : 0;
  const bool avx2 = has(saved_state, 0x06) && has(basic[2], 1u << 12) && has(extended[1], 1u << 5);
  const bool avx512 = has(saved_state, 0xe6) && has(extended[1], 0xd0030000);
#else
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
#endif
  if (avx2 && avx512) return Py_BuildValue("(sss)", "avx512", "avx2", "baseline");
  if (avx2) return Py_BuildValue("(ss)", "avx2", "baseline");
#elif defined(__aarch64__) || defined(_M_ARM64)
  return Py_BuildValue("(s)", "neon");
#endif
  return Py_BuildValue("(s)", "baseline");
}

PyMethodDef methods[] = {{"supported_variants", supported_variants, METH_NOARGS, nullptr}, {}};
PyModuleDef module = {
    PyModuleDef_HEAD_INIT, "_processor", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__processor() { return PyModule_Create(&module); }
