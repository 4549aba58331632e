#include "command_line.h"

#include <reel/backend/threads.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "device_flag.h"

namespace {

// CLI11 alone would wrap a negative seed around, and read 010 as octal.
CLI::Validator whole_number(uint64_t min, uint64_t max) {
  const auto check = [=](std::string& text) -> std::string {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < min || value > max) {
      return text.append(" is not a whole number from " + std::to_string(min) + " to " +
                         std::to_string(max));
    }
    text = std::to_string(value);
    return {};
  };
  return {check, ""};
}

}  // namespace

CommandLine::CommandLine(std::string name, const std::string& description)
    : name_(std::move(name)), app_(std::make_unique<CLI::App>(description, "./dev " + name_)) {}

CommandLine::~CommandLine() = default;

void CommandLine::add_whole(const char* flag, uint64_t usual, const char* help, uint64_t min,
                            uint64_t max, const std::function<void(uint64_t)>& set) {
  app_->add_option_function<uint64_t>(flag, set, help)
      ->transform(whole_number(min, max))
      ->default_str(std::to_string(usual));
}

void CommandLine::add_positive(const char* flag, double& value, const char* help) {
  const auto set = [&value, flag](double given) {
    if (!(given > 0) || std::isinf(given))
      throw CLI::ValidationError(flag, "it must be positive and finite");
    value = given;
  };
  app_->add_option_function<double>(flag, set, help)
      ->default_str((std::ostringstream() << value).str());
}

void CommandLine::add_text(const char* flag, std::string& value, const char* kind,
                           const char* help) {
  app_->add_option(flag, value, help)->type_name(kind)->capture_default_str();
}

void CommandLine::add_choice(const char* flag, std::string& value,
                             const std::vector<std::string>& choices, const char* help) {
  app_->add_option(flag, value, help)->check(CLI::IsMember(choices))->capture_default_str();
}

void CommandLine::add_positional(const char* name, std::vector<std::string>& values,
                                 const char* help) {
  app_->add_option(name, values, help);
}

void CommandLine::add_checkpoint(std::string& path, int64_t& save_every,
                                 const std::string& stretch) {
  add_text("--checkpoint", path, "FILE",
           "Save the run in this file, and resume from it if it exists");
  const std::string help = "Steps between saves; " + stretch + " ends with one too";
  add("--save-every", save_every, help.c_str(), 1, INT64_MAX);
  make_need("--save-every", "--checkpoint");
}

void CommandLine::make_required(const char* flag) { app_->get_option(flag)->required(); }

void CommandLine::make_need(const char* flag, const char* other) {
  app_->get_option(flag)->needs(app_->get_option(other));
}

bool CommandLine::was_given(const char* flag) const { return app_->count(flag) > 0; }

int CommandLine::run(int argc, char** argv, const std::function<void(reel::Device)>& program) {
  try {
    int threads = reel::num_threads();
    add("--threads", threads, "Threads to use", 1, 1024);
    std::string where = "cpu";
    add_text("--device", where, "DEVICE", "Where to compute: cpu, cuda or cuda:N");
    app_->parse(argc, argv);
    const std::optional<reel::Device> device = parse_device(where);
    if (!device) throw CLI::ValidationError("--device", not_a_device(where));
    if (was_given("--threads")) reel::set_num_threads(threads);
    reel::synchronize(*device);  // Throws if it is not there, before any file is read.
    program(*device);
    reel::synchronize(*device);
  } catch (const CLI::ParseError& error) {
    return app_->exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name_.c_str(), error.what());
    return 1;
  }
  return 0;
}
