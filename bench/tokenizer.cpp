// Reel's side of tokenizer.py, and of the comparison in tools/golden/bpe.py. It encodes a
// text, writes the ids as int64, and prints the CPU seconds to load and to encode.

#include <reel/data/tokenizer.h>
#include <reel/io/text.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>

namespace {

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void encode_file(const std::string& tokenizer_path, const std::string& text_path,
                 const std::string& ids_path, bool is_by_line) {
  std::ostringstream contents;  // Not read_text, which refuses a zero byte.
  contents << std::ifstream(text_path, std::ios::binary).rdbuf();
  const std::string text = contents.str();

  const double start = cpu_seconds();
  const reel::data::Tokenizer tokenizer(tokenizer_path);
  const double loaded = cpu_seconds();
  std::vector<int64_t> ids;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t size = is_by_line ? std::min(rest.find('\n'), rest.size() - 1) + 1 : rest.size();
    const std::vector<int64_t> more = tokenizer.encode(rest.substr(0, size));
    ids.insert(ids.end(), more.begin(), more.end());
    rest.remove_prefix(size);
  }
  std::cout << loaded - start << ' ' << cpu_seconds() - loaded << '\n';
  reel::io::write_text(ids_path,
                       {reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int64_t)});
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 5) throw std::invalid_argument("give TOKENIZER TEXT IDS, and 'whole' or 'lines'");
    encode_file(argv[1], argv[2], argv[3], std::string_view(argv[4]) == "lines");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
