// What the machine, and any container or service that holds this process, leave it to use.
#pragma once

#include <string>

namespace kernridge {

// The rest of the memory is left for the caller's data and for other programs.
inline constexpr double kSafeMemoryShare = 0.85;

// Each of these is infinite where there is no limit. Linux's control groups, of either version, are
// looked for under the folder `root`.

// The bytes left under the tightest limit of a control group.
double control_group_headroom(const std::string& root = "");
// How many processors' worth of time the tightest of them allows.
double control_group_processors(const std::string& root = "");
// What `ulimit -v` leaves, less the room for threads.
double address_space_headroom();

// The bytes that a computation may use: `memory_limit`, or the safe share of what is available.
double working_memory(double memory_limit);

}  // namespace kernridge
