// All that the tests need of a framework: a failed check prints its place and fails the program.
#pragma once

#include <Eigen/Core>
#include <cstdio>
#include <random>

inline int failures = 0;

#define CHECK(condition)                                                  \
  do {                                                                    \
    if (!(condition)) {                                                   \
      std::printf("%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      ++failures;                                                         \
    }                                                                     \
  } while (false)

template <class Error, class Work>
bool throws(const Work& work) {
  try {
    work();
  } catch (const Error&) {
    return true;
  }
  return false;
}

// Not inlined, and on concrete matrices, so that the tests compile quickly.
EIGEN_DONT_INLINE inline bool close(const Eigen::MatrixXd& a, const Eigen::MatrixXd& b,
                                    double allowed) {
  return a.rows() == b.rows() && a.cols() == b.cols() && ((a - b).array().abs() <= allowed).all();
}

EIGEN_DONT_INLINE inline Eigen::MatrixXd times(const Eigen::MatrixXd& a, const Eigen::MatrixXd& b) {
  Eigen::MatrixXd c = Eigen::MatrixXd::Zero(a.rows(), b.cols());
  for (Eigen::Index j = 0; j < b.cols(); ++j) {
    for (Eigen::Index k = 0; k < a.cols(); ++k) c.col(j) += b(k, j) * a.col(k);
  }
  return c;
}

// Entries between 0 and 1.
inline Eigen::MatrixXd uniform(Eigen::Index rows, Eigen::Index cols) {
  static std::mt19937_64 random(0);
  return Eigen::MatrixXd::NullaryExpr(rows, cols, [] { return double(random() >> 11) * 0x1p-53; });
}
