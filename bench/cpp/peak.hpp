#pragma once

namespace kernridge {

// The best rate of float64 multiply-adds on registers alone, over all threads, in flops a second.
double peak_flops();

// The largest resident size of this process so far.
double peak_megabytes();

}  // namespace kernridge
