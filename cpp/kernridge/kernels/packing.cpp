#include "kernridge/kernels/packing.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "kernridge/base/parallel.hpp"

namespace kernridge {
namespace {

// On up to this many columns, the sum is a small part of an entry's cost even in float64.
constexpr Index kMostUnpackedColumns = 16;
// One column's cost in a float64 product's flops, between those of the slower and the faster
// processors. It is the same on all, so that a search's budget is too.
constexpr double kBitFlops = 0.1, kByteFlops = 0.5, kByteMinimumFlops = 1.5;

// Calls work(i) for each row, in tasks of about this many numbers.
template <class Work>
void for_each_row(Index count, Index width, const Work& work) {
  constexpr Index kNumbersPerTask = 1 << 17, kFlopsPerNumber = 10;
  const Index rows = ceil_div(kNumbersPerTask, std::max<Index>(width, 1));
  parallel_for(ceil_div(count, rows), double(kFlopsPerNumber * count * width), [&](Index task) {
    for (Index i = task * rows; i < std::min(count, (task + 1) * rows); ++i) work(i);
  });
}

enum Misfit { kNotUnsigned = 1, kNotSigned = 2, kNotBytes = 3 };

// It has no branch and no comparison, so that compilers vectorise it.
template <class T>
int narrow_row(const T* values, Index width, std::uint8_t* out) {
  // Adding this rounds to an integer, and leaves it in the lowest bits.
  constexpr double kShift = 0x1.8p52;
  std::uint64_t rest = 0, as_unsigned = 0, as_signed = 0;
  for (Index k = 0; k < width; ++k) {
    const double value = double(values[k]), shifted = value + kShift;
    const auto whole = std::bit_cast<std::uint64_t>(shifted) - std::bit_cast<std::uint64_t>(kShift);
    rest |= std::bit_cast<std::uint64_t>(shifted - kShift - value);
    as_unsigned |= whole;
    as_signed |= whole + 128;
    out[k] = std::uint8_t(whole);
  }
  if (rest << 1) return kNotBytes;
  return (as_unsigned > 255 ? kNotUnsigned : 0) | (as_signed > 255 ? kNotSigned : 0);
}

// Column k is bit k / length of byte k % length, so whole runs of columns are packed at once.
Bytes new_bits(PackedColumns& packed, Index count, Index width) {
  const Index length = ceil_div(width, 8);
  std::fill_n(packed.bit_storage.reserve(count * length), count * length, std::uint8_t(0));
  return {packed.bit_storage.data(), length, length};
}

void pack_bits(const std::uint8_t* __restrict from, Index width, std::uint8_t* __restrict to) {
  const Index length = ceil_div(width, 8);
  for (Index first = (width - 1) / length * length; first >= 0; first -= length) {
    const Index count = std::min(length, width - first);
    for (Index k = 0; k < count; ++k) to[k] = std::uint8_t(to[k] + to[k] + from[first + k]);
  }
}

// Fills the sums and squares of one row, and returns whether it holds only bits.
bool measure_row(PackedColumns& packed, Index i) {
  constexpr Index kRun = 1 << 15;  // so many squares fit in an int
  const std::uint8_t* row = packed.bytes.row(i);
  const int sign = packed.bytes.sign_bit();
  for (Index first = 0; first < packed.bytes.width; first += kRun) {
    int sum = 0, squares = 0;
    for (Index k = first, end = std::min(packed.bytes.width, first + kRun); k < end; ++k) {
      const auto value = std::int16_t((row[k] ^ sign) - sign);
      sum += value, squares += value * value;
    }
    packed.sums[i] += sum, packed.squares[i] += squares;
  }
  return packed.sums[i] == packed.squares[i];  // x² > x for every other whole number
}

std::optional<PackedColumns> pack_dense(const Points& points, Bytes given, Index first,
                                        Index width) {
  PackedColumns packed;
  const Index count = points.count;
  if (given.data) {
    packed.bytes = given.columns(first, width);
  } else {
    const auto narrowed = [&](Index rows) {
      return narrow(points.row(0) + first, rows, width, points.dimension,
                    packed.byte_storage.reserve(rows * width));
    };
    const auto bytes = narrowed(1) ? narrowed(count) : std::nullopt;
    if (!bytes) return {};
    packed.bytes = *bytes;
  }
  packed.sums = packed.squares = std::vector<double>(count);
  std::atomic<bool> only_bits = true;
  for_each_row(count, width, [&](Index i) {
    if (!measure_row(packed, i)) only_bits.store(false, std::memory_order_relaxed);
  });
  if (!only_bits) return packed;
  packed.bits = new_bits(packed, count, width);
  for_each_row(count, width, [&](Index i) {
    pack_bits(packed.bytes.row(i), width, packed.bit_storage.data() + i * packed.bits.step);
  });
  return packed;
}

std::optional<PackedColumns> pack_sparse(const Points& points) {
  const auto is_bit = [](double value) { return value == 0 || value == 1; };
  if (!std::all_of(points.row(0), points.row(points.count), is_bit)) return {};
  PackedColumns packed;
  packed.bits = new_bits(packed, points.count, points.dimension);
  packed.sums.resize(points.count);
  const Index length = packed.bits.width;
  for_each_row(points.count, length, [&](Index i) {
    for (Index a = points.start(i); a < points.start(i + 1); ++a) {
      const Index k = points.features[a];
      const int bit = int(points.values[a]);
      packed.bit_storage.data()[i * length + k % length] |= std::uint8_t(bit << (k / length));
      packed.sums[i] += bit;
    }
  });
  packed.squares = packed.sums;
  return packed;
}

double float_flops(const Metric& metric, const Points& points) {
  const double width = double(metric.width(points.dimension));
  if (points.is_sparse()) {
    const double stored =
        double(points.start(points.count)) / double(std::max<Index>(points.count, 1));
    return 90 + 100 * stored * stored / width;
  }
  switch (metric.kind) {
    case MetricKind::chi2:
    case MetricKind::periodic:
      return 24 * width;
    case MetricKind::manhattan:
    case MetricKind::mismatch:
      return 6 * width;
    case MetricKind::precomputed:
      return 0;
    default:
      return 2.5 * width;
  }
}

}  // namespace

void Bytes::widen(Index i, double* __restrict to) const {
  const std::uint8_t* __restrict from = row(i);
  const int sign = sign_bit();
  for (Index k = 0, count = width; k < count; ++k) to[k] = (from[k] ^ sign) - sign;
}

template <class T>
std::optional<Bytes> narrow(const T* values, Index count, Index width, Index step,
                            std::uint8_t* out) {
  std::atomic<int> misfit = 0;
  for_each_row(count, width, [&](Index i) {
    if (misfit == kNotBytes) return;
    const int own = narrow_row(values + i * step, width, out + i * width);
    if (own & ~misfit) misfit |= own;
  });
  if (misfit == kNotBytes) return {};
  return Bytes{out, width, width, misfit == kNotUnsigned};
}

template std::optional<Bytes> narrow(const double*, Index, Index, Index, std::uint8_t*);
template std::optional<Bytes> narrow(const float*, Index, Index, Index, std::uint8_t*);
template std::optional<Bytes> narrow(const std::int64_t*, Index, Index, Index, std::uint8_t*);
template std::optional<Bytes> narrow(const std::int32_t*, Index, Index, Index, std::uint8_t*);

const PackedColumns* Packing::columns(Index first, Index width) {
  const std::lock_guard lock(mutex_);
  auto found = columns_.find({first, width});
  if (found == columns_.end()) {
    auto packed =
        points_.is_sparse() ? pack_sparse(points_) : pack_dense(points_, bytes_, first, width);
    found = columns_.emplace(std::pair(first, width), std::move(packed)).first;
  }
  return found->second ? &*found->second : nullptr;
}

const double* Packing::widened() {
  std::call_once(is_widened_, [&] {
    double* floats = floats_.reserve(points_.count * points_.dimension);
    for (Index i = 0; i < points_.count; ++i) bytes_.widen(i, floats + points_.start(i));
  });
  return floats_.data();
}

const double* PointValues::widened() const { return packing_->widened(); }

Points with_packing(const Points& points) {
  if (points.dimension <= kMostUnpackedColumns || !points.start(points.count)) return points;
  Points packable = points;
  packable.values = {points.row(0), std::make_shared<Packing>(points, Bytes{})};
  return packable;
}

Points byte_points(Index count, Bytes bytes) {
  if (count == 0) return {0, bytes.width};
  return {
      count, bytes.width, {nullptr, std::make_shared<Packing>(Points{count, bytes.width}, bytes)}};
}

const PackedColumns* packed_columns(const Metric& metric, const Points& points) {
  const Index width = metric.width(points.dimension);
  Packing* const packing = points.values.packing();
  if (!packing || width <= kMostUnpackedColumns || metric.first + width > points.dimension ||
      metric.kind == MetricKind::periodic || metric.kind == MetricKind::precomputed ||
      std::ranges::adjacent_find(metric.scales, std::not_equal_to()) != metric.scales.end() ||
      kBitFlops * double(width) > float_flops(metric, points)) {
    return nullptr;
  }
  const PackedColumns* packed = packing->columns(metric.first, width);
  // On bits, every distance counts the columns that differ.
  const bool needs_bits = metric.kind == MetricKind::mismatch || metric.kind == MetricKind::chi2;
  return packed && (packed->bits.data || !needs_bits) ? packed : nullptr;
}

double metric_flops(const Metric& metric, const Points& points) {
  const PackedColumns* packed = packed_columns(metric, points);
  if (!packed) return float_flops(metric, points);
  const double on_bytes = metric.kind == MetricKind::manhattan ? kByteMinimumFlops : kByteFlops;
  return double(metric.width(points.dimension)) * (packed->bits.data ? kBitFlops : on_bytes);
}

}  // namespace kernridge
