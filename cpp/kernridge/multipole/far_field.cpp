#include "kernridge/multipole/far_field.hpp"

#include <algorithm>

#include "kernridge/base/parallel.hpp"

namespace kernridge::multipole {
namespace {

// Enough to outweigh the start of a task, and few enough to keep rounding in long sums small.
constexpr Index kSitesPerPiece = 2048;
// More targets in a task reuse each transfer matrix more, as long as there are still enough tasks.
constexpr Index kMostTargetsPerTask = 128, kEnoughTasks = 8;
// The moments of this many pairs are multiplied at once, from the second cache level.
constexpr Index kPairsPerBatch = kBlockUnit;

struct Batch {
  Buffer<double> moments, coefficients;
};

}  // namespace

int FarField::Pieces::add(const Box& box) {
  const int owner = int(pieces.size());
  for (Index first = box.sites.first; first < box.sites.end(); first += kSitesPerPiece) {
    const Index count = std::min(kSitesPerPiece, box.sites.end() - first);
    if (sites >= kSitesPerPiece * std::ssize(task_starts))
      task_starts.push_back(std::ssize(pieces));
    pieces.push_back({{first, count}, box.centre});
    owners.push_back(owner);
    sites += count;
  }
  return owner;
}

template <class Work>
void FarField::Pieces::for_each(double flops, const Work& work) const {
  const Index tasks = std::ssize(task_starts);
  parallel_for(tasks, flops, [&](Index task) {
    const Index end = task + 1 < tasks ? task_starts[task + 1] : std::ssize(pieces);
    for (Index piece = task_starts[task]; piece < end; ++piece) work(piece);
  });
}

FarField::FarField(int axes, const Coordinates& half_widths, const std::vector<Box>& targets,
                   const std::vector<Box>& sources, TransferSet transfers,
                   std::vector<FarPair> pairs)
    : half_widths_(half_widths),
      transfers_(std::move(transfers)),
      basis_(axes, transfers_.highest_degree()),
      stride_(round_up(basis_.size(), kPanelRows)),
      signs_(Matrix::Ones(stride_, 1 << axes)),
      pairs_(std::move(pairs)) {
  for (int mirrored = 0; mirrored < signs_.cols(); ++mirrored) {
    for (Index p = 0; p < basis_.size(); ++p) {
      for (int axis = 0; axis < axes; ++axis) {
        if (mirrored >> axis & basis_.degrees(p)[axis] & 1) signs_(p, mirrored) *= -1;
      }
    }
  }

  // From here on a box is known by its first piece.
  const Index per_task = std::min(kMostTargetsPerTask, ceil_div(std::ssize(targets), kEnoughTasks));
  std::vector<int> source_pieces(sources.size(), -1);
  int target = -1, target_piece = 0;
  for (Index p = 0, targets_seen = 0; p < std::ssize(pairs_); ++p) {
    FarPair& pair = pairs_[p];
    if (pair.target != target) {
      target = pair.target;
      target_piece = targets_.add(targets[target]);
      if (targets_seen++ % per_task == 0) task_starts_.push_back(p);
    }
    int& source_piece = source_pieces[pair.source];
    if (source_piece < 0) source_piece = sources_.add(sources[pair.source]);
    pair.target = target_piece;
    pair.source = source_piece;
    const Transfer& transfer = transfers_[pair.transfer];
    transfer_flops_ += pair_flops(transfer.entries(), transfer.cols());
  }
  task_starts_.push_back(std::ssize(pairs_));
  parallel_for(std::ssize(task_starts_) - 1, pair_flops(0, 0) * double(pairs_.size()),
               [&](Index task) {
                 std::stable_sort(
                     pairs_.begin() + task_starts_[task], pairs_.begin() + task_starts_[task + 1],
                     [](const FarPair& a, const FarPair& b) { return a.transfer < b.transfer; });
               });

  const double per_site = ChebyshevBasis::flops_per_site(axes, transfers_.highest_degree());
  moment_flops_ = per_site * double(sources_.sites);
  value_flops_ = per_site * double(targets_.sites);
}

double FarField::pair_flops(Index entries, Index side) {
  // Moments are fetched from far away in memory, and coefficients are added back.
  constexpr double kPerPair = 2000, kPerMoment = 30;
  return 2.2 * double(entries) + kPerMoment * double(side) + kPerPair;
}

double FarField::bytes() const {
  const std::size_t pieces = targets_.pieces.capacity() + sources_.pieces.capacity();
  return double(sizeof(FarPair) * pairs_.capacity() + (sizeof(Box) + sizeof(int)) * pieces) +
         transfers_.bytes();
}

void FarField::apply(const Sites& rows, const Sites& cols, const double* weights, double* values,
                     Buffer<double>& scratch) const {
  double* moments = scratch.reserve(scratch_size());
  double* coefficients = moments + stride_ * std::ssize(sources_.pieces);

  PerWorker<Buffer<double>> sums;
  sources_.for_each(moment_flops_, [&](Index piece) {
    basis_.take_moments(cols, sources_.pieces[piece], half_widths_, weights,
                        moments + stride_ * piece, sums.get());
  });
  for (Index piece = 0; piece < std::ssize(sources_.pieces); ++piece) {
    if (const Index owner = sources_.owners[piece]; owner != piece) {
      Vector::Map(moments + stride_ * owner, basis_.size()) +=
          Vector::Map(moments + stride_ * piece, basis_.size());
    }
  }

  targets_.for_each(value_flops_, [&](Index piece) {
    std::fill_n(coefficients + stride_ * piece, stride_, 0.0);
  });
  transfers_.for_each_group([&](int first, std::span<const Transfer> matrices) {
    transfer(first, matrices, moments, coefficients);
  });

  targets_.for_each(value_flops_, [&](Index piece) {
    basis_.add_values(rows, targets_.pieces[piece], half_widths_,
                      coefficients + stride_ * targets_.owners[piece], values);
  });
}

void FarField::transfer(int first_matrix, std::span<const Transfer> matrices, const double* moments,
                        double* coefficients) const {
  using Run = Eigen::Array<double, kPanelRows, 1>;
  PerWorker<Batch> batches;
  parallel_for(std::ssize(task_starts_) - 1, transfer_flops_, [&](Index task) {
    const std::span<const FarPair> all(pairs_.begin() + task_starts_[task],
                                       pairs_.begin() + task_starts_[task + 1]);
    const auto start_of = [&](Index matrix) {
      return std::ranges::lower_bound(all, first_matrix + matrix, {}, &FarPair::transfer);
    };
    const std::span<const FarPair> own(start_of(0), start_of(std::ssize(matrices)));
    Batch& batch = batches.get();
    for (auto first = own.begin(), end = first; first != own.end(); first = end) {
      while (end != own.end() && end->transfer == first->transfer && end - first < kPairsPerBatch) {
        ++end;
      }
      const Transfer& matrix = matrices[first->transfer - first_matrix];
      const Index count = end - first, size = matrix.cols();
      double* gathered = batch.moments.reserve(stride_ * kPairsPerBatch);
      for (Index p = 0; p < count; ++p) {
        Vector::Map(gathered + size * p, size) =
            Vector::Map(moments + stride_ * first[p].source, size)
                .cwiseProduct(signs_.col(first[p].mirrored_axes).head(size));
      }
      const auto products = Panels<double>::in(batch.coefficients, matrix.rows(), count);
      matrix.apply(gathered, products);
      for (Index p = 0; p < count; ++p) {
        double* to = coefficients + stride_ * first[p].target;
        const double* signs = signs_.col(first[p].mirrored_axes).data();
        for (Index row = 0; row < matrix.rows(); row += kPanelRows) {
          Run::Map(to + row) += Run::Map(&products(row, p)) * Run::Map(signs + row);
        }
      }
      checkpoint();
    }
  });
}

}  // namespace kernridge::multipole
