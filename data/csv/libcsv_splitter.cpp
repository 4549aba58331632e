#include <csv.h>

#include <memory>
#include <new>

#include <reel/data/internal/csv_splitter.h>

namespace reel::detail {
namespace {

class LibcsvParser {
 public:
  LibcsvParser(char separator, bool quotes) {
    csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(&parser_, separator);
    csv_set_quote(&parser_, quotes ? '"' : '\0');
    csv_set_blk_size(&parser_, size_t{1} << 20);  // Its buffer grows by this, and does not double.
  }
  LibcsvParser(const LibcsvParser&) = delete;
  LibcsvParser& operator=(const LibcsvParser&) = delete;
  ~LibcsvParser() { csv_free(&parser_); }

  bool split(std::string_view piece, CsvRow& row) {
    // With this room the callbacks cannot throw, which they must not do through C.
    row.cells.reserve(row.cells.size() + parser_.entry_pos + piece.size());
    csv_parse(&parser_, piece.data(), piece.size(), end_cell, end_row, &row);
    if (csv_error(&parser_) == CSV_ENOMEM) throw std::bad_alloc();
    return csv_error(&parser_) == CSV_SUCCESS;
  }

 private:
  static void end_cell(void* text, size_t size, void* target) {
    CsvRow& row = *static_cast<CsvRow*>(target);
    row.cells.append(static_cast<const char*>(text), size).push_back('\0');
    ++row.count;
    if (size == 0) return;
    ++row.filled;
    row.reach = row.count;
  }

  static void end_row(int /*line_end*/, void* target) {
    static_cast<CsvRow*>(target)->is_complete = true;
  }

  csv_parser parser_{};
};

}  // namespace

CsvSplitter make_csv_splitter(char separator, bool quotes) {
  return [parser = std::make_shared<LibcsvParser>(separator, quotes)](
             std::string_view piece, CsvRow& row) { return parser->split(piece, row); };
}

}  // namespace reel::detail
