#include <reel/data/internal/absent.h>
#include <reel/data/internal/csv_splitter.h>

namespace reel::detail {

CsvSplitter make_csv_splitter(char /*separator*/, bool /*quotes*/) {
  fail_as_absent("read_csv", "libcsv-dev");
}

}  // namespace reel::detail
