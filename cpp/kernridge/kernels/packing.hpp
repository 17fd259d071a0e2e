// Points whose numbers are small and whole, as bytes and as bits.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "kernridge/base/buffer.hpp"
#include "kernridge/kernels/expression.hpp"
#include "kernridge/kernels/points.hpp"

namespace kernridge {

// Rows of bytes that someone else owns, from 0 to 255 or from -128 to 127.
struct Bytes {
  const std::uint8_t* data = nullptr;
  Index width = 0, step = 0;
  bool is_signed = false;

  const std::uint8_t* row(Index i) const { return data + i * step; }
  // A byte b stands for (b ^ sign_bit) - sign_bit.
  int sign_bit() const { return is_signed ? 128 : 0; }
  Bytes columns(Index first, Index count) const { return {data + first, count, step, is_signed}; }
  void widen(Index i, double* to) const;
};

// Writes rows `step` apart to `out`, without gaps. Empty unless bytes hold every one of the
// numbers. Instantiated for double, float and the signed integers of 32 and 64 bits.
template <class T>
std::optional<Bytes> narrow(const T* values, Index count, Index width, Index step,
                            std::uint8_t* out);

// The columns that one metric reads.
struct PackedColumns {
  Bytes bytes;                        // null for sparse points
  Bytes bits;                         // eight to a byte; null unless all the numbers are 0 or 1
  std::vector<double> sums, squares;  // of each point's numbers
  Buffer<std::uint8_t> byte_storage, bit_storage;
};

// Shared by all copies of a view. Any thread may use it, and each part is made on first use.
class Packing {
 public:
  // One of the two holds the numbers.
  Packing(const Points& points, Bytes bytes) : points_(points), bytes_(bytes) {}

  const Bytes& bytes() const { return bytes_; }
  // Null unless these columns hold only bytes or, in sparse points, only bits.
  const PackedColumns* columns(Index first, Index width);
  const double* widened();

 private:
  Points points_;
  Bytes bytes_;
  std::mutex mutex_;
  std::map<std::pair<Index, Index>, std::optional<PackedColumns>> columns_;
  std::once_flag is_widened_;
  Buffer<double> floats_;
};

// The same view, whose whole numbers will be packed if a metric can use them. They must not change.
Points with_packing(const Points& points);
Points byte_points(Index count, Bytes bytes);

// Null unless the metric of these points can be summed in integers, and sooner.
const PackedColumns* packed_columns(const Metric& metric, const Points& points);

// The cost of one value of a metric, as in Kernel::flops_per_entry.
double metric_flops(const Metric& metric, const Points& points);

}  // namespace kernridge
