// The fuzzers' targets on seeded changes to their seeds, which needs no clang.

#include <random>

#include "parsers.h"
#include "support/support.h"
#include "trials.h"

namespace reel::test {
namespace {

std::string changed(std::string bytes, std::mt19937& random) {
  const size_t place = random() % bytes.size();
  switch (random() % 4) {
    case 0: return bytes.erase(place, 1 + random() % 8);
    case 1: return bytes.insert(place, bytes.substr(random() % bytes.size(), 1 + random() % 8));
    case 2: return bytes.replace(place, 1, 1, static_cast<char>('0' + random() % 10));
    default: return bytes.replace(place, 1, 1, static_cast<char>(random()));
  }
}

TEST(Trials, AChangedFileIsReadOrRefused) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const Parser& parser : parsers()) {
    int64_t refused = 0;
    for (const std::string& seed : parser.seeds()) {
      ASSERT_NO_THROW(parser.read(seed)) << parser.name;
      for (int64_t trial = 0; trial < trial_size(100, 5000); ++trial) {
        try {
          parser.read(changed(seed, random));
        } catch (const Error&) {
          ++refused;
        }
      }
    }
    EXPECT_GT(refused, 0) << parser.name;
    report(std::string(parser.name) + " files refused", refused);
  }
}

}  // namespace
}  // namespace reel::test
