#include "flags.h"

#include "../command_line.h"

std::optional<int> parse_flags(int argc, char** argv, Flags& flags) {
  CLI::App app("Learns word vectors from a text, and prints nearest neighbours.", "./dev word2vec");
  const auto add_number = [&](const char* flag, auto& value, const char* help, uint64_t min,
                              uint64_t max) {
    return app.add_option(flag, value, help)->transform(whole_number(min, max));
  };
  app.add_option("words", flags.words, "Words to print the neighbours of");
  app.add_option("--text", flags.text, "UTF-8 text, gzipped or not")
      ->type_name("FILE")
      ->capture_default_str();
  add_number("--epochs", flags.epochs, "Passes over the text", 1, 1'000'000)->capture_default_str();
  add_number("--width", flags.width, "Numbers in a word's vector", 1, 4096)->capture_default_str();
  add_number("--min-count", flags.min_count, "Leave out rarer words", 1, INT32_MAX)
      ->capture_default_str();
  add_number("--seed", flags.seed, "Seed of the initial vectors and the samples", 0, UINT64_MAX)
      ->capture_default_str();
  add_number("--threads", flags.threads, "Threads to use; by default one for each core", 1, 1024);
  return parse(app, argc, argv);
}
