#pragma once

#include <cstdint>

#include "kernridge/multipole/transfer_set.hpp"

namespace kernridge::multipole {

// A pair of boxes whose block goes through a transfer matrix.
struct FarPair {
  int target, source, transfer;
  // A bit for each axis along which the target lies below the source. The kernel is even along each
  // axis, so mirror images share a transfer matrix, up to the signs of odd polynomials.
  int mirrored_axes;
};

// All such blocks between boxes of one size. Moments are taken straight from the sites, and not
// passed up from smaller boxes: that costs a tenth of the product, and lets each size of box have
// its own degree and leave nothing behind in memory.
class FarField {
 public:
  // The pairs are sorted by target.
  FarField(int axes, const Coordinates& half_widths, const std::vector<Box>& targets,
           const std::vector<Box>& sources, TransferSet transfers, std::vector<FarPair> pairs);

  // For one column of weights.
  double flops() const {
    return moment_flops_ + transfer_flops_ + value_flops_ + transfers_.flops();
  }
  double bytes() const;
  double scratch_bytes() const { return 8 * double(scratch_size()) + transfers_.scratch_bytes(); }

  // The cost of one pair whose transfer matrix has this size.
  static double pair_flops(Index entries, Index side);

  // values += (these blocks)·weights, for one column.
  void apply(const Sites& rows, const Sites& cols, const double* weights, double* values,
             Buffer<double>& scratch) const;

 private:
  // The boxes in use, with the large ones cut into pieces, and the pieces grouped into tasks.
  struct Pieces {
    std::vector<Box> pieces;
    std::vector<int> owners;  // for each piece, the first piece of its box
    std::vector<Index> task_starts{0};
    Index sites = 0;

    // Returns the number of the box's first piece.
    int add(const Box& box);
    template <class Work>
    void for_each(double flops, const Work& work) const;
  };

  Index scratch_size() const {
    return stride_ * Index(sources_.pieces.size() + targets_.pieces.size());
  }
  void transfer(int first_matrix, std::span<const Transfer> matrices, const double* moments,
                double* coefficients) const;

  Coordinates half_widths_;
  TransferSet transfers_;
  ChebyshevBasis basis_;
  Index stride_;  // from one box's moments or coefficients to the next
  Matrix signs_;  // a column for each set of mirrored axes
  Pieces targets_, sources_;
  // Each task has its own targets, and its pairs are sorted by transfer matrix.
  std::vector<FarPair> pairs_;
  std::vector<Index> task_starts_;
  double moment_flops_, transfer_flops_ = 0, value_flops_;
};

}  // namespace kernridge::multipole
