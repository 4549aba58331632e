#pragma once

#include <functional>
#include <string>
#include <vector>

struct FlaggedPath {
  const char* flag;
  std::string path;
};

/// Throws if an output that has a path could not be written, or is the same file as another or as
/// an input. It leaves whatever is there as it is. For use before training, so that a mistyped path
/// does not cost the run.
void require_writable(const std::vector<FlaggedPath>& outputs,
                      std::vector<FlaggedPath> inputs = {});

/// A failure leaves the file that was there.
void write_file(const std::string& path, const std::string& text);

/// For files that belong together. `write` puts them in the empty folder that it is given, and only
/// when it has returned do they move to the same places in `folder`.
void write_together(const std::string& folder,
                    const std::function<void(const std::string& staging)>& write);

/// As `reel::io::read_text`, with every kind of line end as "\n".
std::string read_lines(const std::string& path);
