#include <reel/nn/sequential.h>

#include <reel/base/internal/fail.h>

namespace reel::nn {
namespace {

using Callable = std::function<Variable(const Variable&)>;

class Function final : public Layer {
 public:
  explicit Function(Callable callable) : callable_(std::move(callable)) {}
  Variable forward(const Variable& x) override { return callable_(x); }

 private:
  Callable callable_;
};

}  // namespace

Variable Sequential::forward(const Variable& x) {
  Variable result = x;
  for (Layer* step : steps_) result = (*step)(result);
  return result;
}

Layer& Sequential::operator[](size_t position) {
  if (position >= size())
    detail::fail("Sequential: there is no step {}; it has {}", position, size());
  return *steps_[position];
}

std::string Sequential::next_name() const { return std::to_string(steps_.size()); }

void Sequential::append_layer(Layer& part) { steps_.push_back(&part); }

void Sequential::append_function(Callable function) {
  if (!function) detail::fail("Sequential: step {} is an empty function", steps_.size());
  append(Function(std::move(function)));
}

}  // namespace reel::nn
