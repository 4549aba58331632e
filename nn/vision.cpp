#include <reel/nn/vision.h>

#include <reel/base/internal/option_checks.h>

namespace reel::nn {

Dropout2d::Dropout2d(double p) : p_(p) { detail::require_chance("Dropout2d", "p", p); }

}  // namespace reel::nn
