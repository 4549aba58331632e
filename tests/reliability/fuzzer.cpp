// libFuzzer's way into the parser that REEL_PARSER names. Its seeds go into the corpus, which is
// the first argument. Without REEL_PARSER, it prints the parsers' names.

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include <reel/base/error.h>

#include "parsers.h"

namespace {
const reel::test::Parser* chosen = nullptr;
}

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const char* name = std::getenv("REEL_PARSER");
  for (const reel::test::Parser& parser : reel::test::parsers()) {
    if (name == nullptr) {
      std::cout << parser.name << '\n';
    } else if (std::string_view(name) == parser.name) {
      chosen = &parser;
    }
  }
  if (name == nullptr) std::exit(0);
  if (chosen == nullptr || *count < 2) {
    std::cerr << "usage: REEL_PARSER=NAME fuzzer CORPUS [FLAGS]\n";
    std::exit(2);
  }
  int number = 0;
  for (const std::string& seed : chosen->seeds())
    std::ofstream((*arguments)[1] + ("/seed" + std::to_string(number++)), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen->read({reinterpret_cast<const char*>(data), size});
  } catch (const reel::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a good outcome.
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
