#pragma once

#include <string_view>

namespace reel::detail {

/// The Error for a call whose feature was left out of this build, for want of these `packages`.
[[noreturn]] void fail_as_absent(std::string_view op, std::string_view packages);

}  // namespace reel::detail
