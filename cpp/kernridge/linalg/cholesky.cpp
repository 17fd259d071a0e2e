#include "kernridge/linalg/cholesky.hpp"

#include <Eigen/Cholesky>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

struct BadPivot {};

template <class T>
void factor_diagonal_tile(Panels<T> tile, double smallest_pivot) {
  using Square = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
  for (Index first = 0; first < tile.rows; first += tile.kHeight) {
    const Panels<T> panel = tile.row_range(first, tile.kHeight);
    const Panels<T> left = panel.col_range(0, first), corner = panel.col_range(first, panel.rows);
    divide_by_tile(left, tile);
    multiply(corner, Update::subtract, left, Operand<T>::transpose_of(left));

    Eigen::Map<Square> whole(corner.data, tile.kHeight, corner.cols);
    auto square = whole.topRows(corner.rows);
    // What Eigen::LLT runs on a small matrix. Its blocked driver would only add minutes of
    // compiling.
    const bool factored = Eigen::internal::llt_inplace<T, Eigen::Lower>::unblocked(square) < 0;
    // LLT reports success on NaN, which this comparison does not.
    if (!factored || !(square.diagonal().array().square() > T(smallest_pivot)).all())
      throw BadPivot{};
  }
}

}  // namespace

// Left-looking: one task finishes one tile, which stays in cache while its row streams past.
template <class T>
bool factor_in_place(LowerMatrix<T>& a, double smallest_pivot) {
  const auto order = a.tile_indices();
  std::vector<Milestone> finished_in_row(a.tiles());
  const double n = double(a.size()), tiles = double(a.tiles());
  Stage stage("factoring", tiles * (tiles + 1) * (tiles + 2) / 6);
  const auto finish_tile = [&](Index task) {
    const auto [i, j] = order[task];
    const Panels<T> tile = a.tile(i, j);
    for (Index k = 0; k < j; ++k) {
      wait_until(finished_in_row[i], k + 1);
      wait_until(finished_in_row[j], k + 1);
      if (i == j) {
        update_diagonal_tile(tile, Update::subtract, a.tile(i, k));
      } else {
        multiply(tile, Update::subtract, a.tile(i, k), Operand<T>::transpose_of(a.tile(j, k)));
      }
      checkpoint();
    }
    if (i == j) {
      factor_diagonal_tile(tile, smallest_pivot);
    } else {
      wait_until(finished_in_row[j], j + 1);
      divide_by_tile(tile, a.tile(j, j));
    }
    finished_in_row[i] = j + 1;
    stage.advance(double(j + 1));
  };
  try {
    parallel_for(Index(order.size()), n * n * n / 3, finish_tile);
  } catch (const BadPivot&) {
    return false;
  }
  return true;
}

template bool factor_in_place(LowerMatrix<float>&, double);
template bool factor_in_place(LowerMatrix<double>&, double);

}  // namespace kernridge
