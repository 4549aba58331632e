#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// TensorBoard's files: checksummed records, each of which is an Event in Protocol Buffers. The
// functions that end in _summary make what an Event holds.
namespace reel::detail::event_format {

struct Histogram {
  double min = 0, max = 0, count = 0, sum = 0, sum_of_squares = 0;
  std::vector<double> upper_edges, counts;
};

std::string scalar_summary(std::string_view tag, double value);
std::string histogram_summary(std::string_view tag, const Histogram& histogram);
std::string image_summary(std::string_view tag, int64_t channels, int64_t height, int64_t width,
                          std::string_view png);

/// What a file starts with. Times are in seconds since 1970.
std::string first_record(double time);
std::string summary_record(double time, int64_t step, std::string_view summary);

/// Makes the next record, which is at `step`, hide those of its tag from that step on.
///
/// TensorBoard's fast loader does so in any case. The one in Python does it in a file of version 1,
/// for a record whose step is below that of the record before. So this is an empty one at a later
/// step. In version 2 it would need to be told where a run resumed, and would cut all tags there.
std::string rewind_record(double time, int64_t step);

}  // namespace reel::detail::event_format
