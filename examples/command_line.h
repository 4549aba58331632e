#pragma once

#include <CLI/CLI.hpp>
#include <charconv>
#include <optional>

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

/// Returns the exit status if the program should stop, having printed the help or an error.
inline std::optional<int> parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return std::nullopt;
}
