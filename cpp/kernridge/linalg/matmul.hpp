#pragma once

#include "kernridge/tiles/register_tile.hpp"

namespace kernridge {

// c (=, +=, -=) a·b on dense matrices in any layout, in parallel. c overlaps neither factor.
void matmul(View c, Update update, ConstView a, ConstView b);

}  // namespace kernridge
