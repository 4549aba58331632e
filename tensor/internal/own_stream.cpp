#include <reel/tensor/internal/own_stream.h>

namespace reel::detail {

constinit thread_local Generator* own_stream = nullptr;

}  // namespace reel::detail
