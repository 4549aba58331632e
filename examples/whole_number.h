#pragma once

#include <CLI/CLI.hpp>
#include <charconv>

/// CLI11 alone would wrap a negative seed around, and read 010 as octal.
inline CLI::Validator whole_number(uint64_t min, uint64_t max) {
  const auto check = [=](std::string& text) -> std::string {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < min || value > max) {
      return text.append(" is not a whole number from " + std::to_string(min) + " to " +
                         std::to_string(max));
    }
    text = std::to_string(value);
    return {};
  };
  return {check, ""};
}
