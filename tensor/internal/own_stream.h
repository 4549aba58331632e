#pragma once

#include <reel/base/scoped_value.h>
#include <reel/tensor/random.h>

namespace reel::detail {

/// What this thread uses in place of the shared stream, or null.
extern constinit thread_local Generator* own_stream;

/// While it lives, this generator stands in for the shared stream on this thread. So what the
/// thread draws neither depends on other threads and processes nor changes what they draw.
class OwnStreamScope {
 public:
  explicit OwnStreamScope(Generator& generator) : scope_(own_stream, &generator) {}

 private:
  ScopedValue<Generator*> scope_;
};

}  // namespace reel::detail
