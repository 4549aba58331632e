#pragma once

#include <map>
#include <string>

#include <reel/autograd/internal/spread.h>
#include <reel/io/internal/checkpoint_file.h>

// A checkpoint of several processes. The first alone touches the file, and tells the others which
// piece of which spread tensor is next. So none holds more than a piece that is not its own.
namespace reel::detail {

using Spreads = std::map<std::string, Spread>;

inline constexpr const char* kRandomName = "reel.random";
/// A row for each rank, if there were several.
inline constexpr const char* kRandomOfRanksName = "reel.random_of_ranks";

/// Each spread is among the tensors, as its stand-in. Throws on all if any other differs between
/// ranks, but for the random stream.
void save_together(Crew& crew, const std::string& path, NamedTensors tensors,
                   const Spreads& spreads);

/// Reads and checks the whole file when it is made.
class SharedReader {
 public:
  /// What only `spreads` name stays in the file for now.
  SharedReader(Crew& crew, const std::string& path, const Spreads& spreads);

  /// With stand-ins for those, and with this rank's random stream.
  const NamedTensors& tensors() const { return tensors_; }
  /// Gives each the tensor of its name.
  void write(const Spreads& spreads);

 private:
  void share_tensors();

  Crew& crew_;
  std::unique_ptr<InputFile> again_;
  NamedTensors tensors_;
};

}  // namespace reel::detail
