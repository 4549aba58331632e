#include <reel/nn/sequential.h>

#include <reel/base/internal/fail.h>

namespace reel::nn {

Sequential::Function::Function(std::function<Variable(const Variable&)> callable)
    : callable_(std::move(callable)) {
  if (!callable_) detail::fail("Sequential: a step is an empty function");
}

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

void Sequential::replace_layer(size_t position, std::unique_ptr<Layer> step) {
  Layer& replacement = *step;
  replace_part((*this)[position], std::move(step));
  steps_[position] = &replacement;
}

}  // namespace reel::nn
