#pragma once

#include <vector>

#include <reel/base/scoped_value.h>
#include <reel/tensor/random.h>

// Drawing the same random numbers a second time, from whichever generators gave them and whatever
// other threads have drawn since.
namespace reel::detail {

/// The state of the generator at each draw.
using DrawLog = std::vector<Generator>;

/// While it lives, this thread's draws are noted in a log, or are taken from one and leave the
/// generators as they are. Scopes nest.
class DrawScope {
 public:
  static DrawScope noting(DrawLog& log) { return {&log, nullptr}; }
  static DrawScope replaying(const DrawLog& log) { return {nullptr, &log}; }

  /// The generator that a draw from `asked` is to use.
  static Generator& source_for(Generator& asked);

 private:
  DrawScope(DrawLog* notes, const DrawLog* replayed);
  Generator& redirect(Generator& asked);

  DrawLog* notes_;
  const DrawLog* replayed_;
  size_t next_ = 0;
  Generator stand_in_{0};
  DrawScope* outer_;
  ScopedValue<DrawScope*> innermost_;
};

}  // namespace reel::detail
