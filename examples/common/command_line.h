#pragma once

#include <reel/backend/device.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

/// An example's flags. Each is read into a variable, whose value beforehand is the default. It
/// keeps CLI11, which is slow to compile, in one file.
class CommandLine {
 public:
  /// For `./dev NAME`.
  CommandLine(std::string name, const std::string& description);
  ~CommandLine();

  template <std::integral Integer>
  void add(const char* flag, Integer& value, const char* help, uint64_t min, uint64_t max) {
    add_whole(flag, static_cast<uint64_t>(value), help, min, max,
              [&value](uint64_t given) { value = static_cast<Integer>(given); });
  }
  void add_positive(const char* flag, double& value, const char* help);
  /// `kind` stands for the value in the help: FILE, say.
  void add_text(const char* flag, std::string& value, const char* kind, const char* help);
  void add_choice(const char* flag, std::string& value, const std::vector<std::string>& choices,
                  const char* help);
  void add_positional(const char* name, std::vector<std::string>& values, const char* help);
  /// --checkpoint and --save-every. The help says that `stretch` ends with a save too.
  void add_checkpoint(std::string& path, int64_t& save_every, const std::string& stretch);
  void make_required(const char* flag);
  void make_need(const char* flag, const char* other);
  bool was_given(const char* flag) const;

  /// Adds --threads and --device, reads the flags and calls `program`. It returns the exit status,
  /// having printed the help or whatever went wrong.
  int run(int argc, char** argv, const std::function<void(reel::Device)>& program);

 private:
  void add_whole(const char* flag, uint64_t usual, const char* help, uint64_t min, uint64_t max,
                 const std::function<void(uint64_t)>& set);

  std::string name_;
  std::unique_ptr<CLI::App> app_;
};
