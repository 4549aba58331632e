#include "flags.h"

#include <CLI/CLI.hpp>
#include <charconv>

namespace {

// CLI11 alone would wrap a negative seed around, and read 010 as octal.
CLI::Validator whole_number(uint64_t min, uint64_t max) {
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

}  // namespace

std::optional<int> parse_flags(int argc, char** argv, Flags& flags) {
  CLI::App app("Trains a 784-256-128-10 network on Fashion-MNIST.", "./dev train");
  app.add_option("--data", flags.data, "Folder with the four IDX files, gzipped or not")
      ->type_name("DIR")
      ->capture_default_str();
  app.add_option("--epochs", flags.epochs, "Passes over the training set")
      ->transform(whole_number(1, 1'000'000))
      ->capture_default_str();
  app.add_option("--seed", flags.seed, "Seed of the initial weights and of the order of samples")
      ->transform(whole_number(0, UINT64_MAX))
      ->capture_default_str();
  app.add_option("--threads", flags.threads, "Threads to use; by default one for each core")
      ->transform(whole_number(1, 1024));
  app.add_option("--csv", flags.csv, "Write each step's loss to this file")->type_name("FILE");
  app.add_option("--svg", flags.svg, "Draw the loss curve in this file")->type_name("FILE");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return std::nullopt;
}
