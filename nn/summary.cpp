#include <ostream>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/nn/module.h>

namespace reel::nn {

void Module::summarize(const std::string& indent, std::string& text) const {
  std::vector<std::string> own;
  for (const auto* list : {&parameters_, &buffers_}) {
    for (const auto& [name, value] : *list) {
      const bool is_frozen = list == &parameters_ && value.stop_gradient();
      own.push_back(fmt::format("{} {}{}", name, value.shape(), is_frozen ? " frozen" : ""));
    }
  }
  text += detail::plain_name_of(typeid(*this));
  text += own.empty() ? "\n" : fmt::format("({})\n", detail::joined(own, ", "));
  for (const auto& [name, part] : parts_) {
    text += fmt::format("{}  {}: ", indent, name);
    part->summarize(indent + "  ", text);
  }
}

std::string to_string(const Module& module) {
  std::string text;
  module.summarize("", text);
  int64_t total = 0;
  int64_t trainable = 0;
  for (const auto& [name, values] : module.distinct(&Module::parameters_)) {
    total += values.shape().numel();
    trainable += values.stop_gradient() ? 0 : values.shape().numel();
  }
  return text + fmt::format("{} parameters, {} of them trainable", total, trainable);
}

std::ostream& operator<<(std::ostream& out, const Module& module) {
  return out << to_string(module);
}

}  // namespace reel::nn
