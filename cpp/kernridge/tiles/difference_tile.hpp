#pragma once

#include "kernridge/tiles/register_tile.hpp"

namespace kernridge {

// A register tile that sums differences needs registers for them too, so it has fewer columns. On
// AVX2, half as many would leave too few sums to hide the latency of adding to them.
inline constexpr int kDifferenceColumns =
    kTilePackets == 3 && kTileColumns == 4 ? 3 : kTileColumns / 2;

}  // namespace kernridge
