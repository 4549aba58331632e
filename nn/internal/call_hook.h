#pragma once

#include <reel/base/function_ref.h>
#include <reel/nn/layer.h>

namespace reel::detail {

/// Sees the input and the output of each `forward` that a layer's call makes, inside its own hooks.
using CallHook = FunctionRef<void(nn::Layer& layer, const Variable& input, const Variable& output)>;

/// For all layers on this thread. Usually null.
extern constinit thread_local const CallHook* call_hook;

}  // namespace reel::detail
