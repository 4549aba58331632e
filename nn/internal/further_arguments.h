#pragma once

#include <reel/base/scoped_value.h>
#include <reel/nn/layer.h>

namespace reel::detail {

/// Carries a call's other arguments, such as masks, to a layer's `forward`. So that call too goes
/// through `Layer::operator()`, and its hooks run.
template <class Arguments>
class FurtherArguments {
 public:
  static Variable call(nn::Layer& layer, const Variable& x, const Arguments& arguments) {
    const ScopedValue<Given> scope(innermost, {&layer, &arguments});
    return layer(x);
  }

  /// The default ones, unless this thread is in such a call of that layer.
  static Arguments of(const nn::Layer& layer) {
    return innermost.layer == &layer ? *innermost.arguments : Arguments();
  }

 private:
  struct Given {
    const nn::Layer* layer;
    const Arguments* arguments;
  };
  static constinit inline thread_local Given innermost{};
};

}  // namespace reel::detail
