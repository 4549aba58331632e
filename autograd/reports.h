#pragma once

#include <string>
#include <vector>

#include <reel/autograd/trace.h>
#include <reel/autograd/variable.h>

// Traces and graphs as text, for people and for their tools. Names and tags stay plain text in it.
namespace reel {

/// Calls, total and mean time, and share for each type of op and role, the costliest first.
std::string time_table(const std::vector<OpRecord>& records);

/// JSON in the Trace Event Format, which Perfetto and chrome://tracing open. Each device has a row
/// of its own, on one time axis.
std::string to_chrome_trace(const std::vector<OpRecord>& records);

/// The graph that `roots` reach, in Graphviz's DOT: `dot -Tsvg graph.dot`. Boxes are ops and
/// ellipses are leaves, and what gets no gradient is dashed.
std::string to_dot(const std::vector<Variable>& roots);

}  // namespace reel
