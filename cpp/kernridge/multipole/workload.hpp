#pragma once

#include "kernridge/base/types.hpp"

namespace kernridge {

// What a product is planned for.
struct ProductWorkload {
  Index columns = 1;
  double products = 1;  // how many share the cost of setting up
  double memory_limit = kInfinity;
};

}  // namespace kernridge
