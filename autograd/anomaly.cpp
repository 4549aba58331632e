#include <algorithm>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/watcher.h>
#include <reel/autograd/trace.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>

namespace reel {
namespace detail {
namespace {

bool holds_nan(const Variable& x) { return squares_of(x).is_nan(); }

std::string tags_in_words() {
  const Labels labels(tracer.label);
  return labels.tags.empty() ? "" : fmt::format(" (tags: {})", joined(labels.tags, ", "));
}

class AnomalyWatcher final : public Watcher {
 public:
  // Nested work is left alone: a derivative may make a NaN and then mask it.
  void on_start(const Work& work) override {
    if (work.is_nested) return;
    // Before it runs, because an in-place op is about to overwrite one of them.
    for (bad_input_ = 0; bad_input_ < work.inputs.size(); ++bad_input_) {
      if (holds_nan(*work.inputs[bad_input_])) break;
    }
  }

  void on_finish(Work& work) override {
    if (work.is_nested || std::ranges::none_of(work.results, holds_nan)) return;
    const std::string tags = tags_in_words();
    if (bad_input_ < work.inputs.size()) {
      fail("anomaly: {}{} passed on a NaN that was already in its input {}, {}", work.name, tags,
           bad_input_, describe(*work.inputs[bad_input_]));
    }
    fail("anomaly: {}{} made a NaN from inputs that had none", work.name, tags);
  }

  void on_gradient(const Node* source, const Vertex& target, const Variable& gradient) override {
    if (!holds_nan(gradient)) return;
    if (source != nullptr) {
      fail("anomaly: {}_grad{} made a NaN in the gradient of {}", source->name(), tags_in_words(),
           describe(target));
    }
    fail("anomaly: the gradient of {}{} got a NaN from a seed, a hook or a sum of infinities",
         describe(target), tags_in_words());
  }

 private:
  size_t bad_input_ = 0;
};

}  // namespace
}  // namespace detail

DetectAnomalies::DetectAnomalies(detail::Statement&& statement)
    : named_(statement, "DetectAnomalies"), watcher_(std::make_unique<detail::AnomalyWatcher>()) {}

DetectAnomalies::~DetectAnomalies() = default;

}  // namespace reel
