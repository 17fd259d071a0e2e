// The text of error messages.
#pragma once

#include <sstream>
#include <string>

namespace kernridge {

// Joins words and numbers, the numbers to three digits.
template <class... Pieces>
std::string sentence(const Pieces&... pieces) {
  std::ostringstream text;
  text.precision(3);
  (text << ... << pieces);
  return text.str();
}

inline std::string readable_bytes(double bytes) {
  if (bytes >= 1e12) return sentence(bytes / 1e12, " TB");
  return bytes >= 1e9 ? sentence(bytes / 1e9, " GB") : sentence(bytes / 1e6, " MB");
}

}  // namespace kernridge
