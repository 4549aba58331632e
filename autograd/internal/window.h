#pragma once

#include <reel/autograd/variable.h>

// How a view and its base depend on each other once one of them has been written to. Both functions
// only record: the memory is shared, so the values are right already.
namespace reel::detail {

/// A node for: the view is these elements of the base.
Ref<Vertex> record_view_of(const Variable& base, const Tensor& view);

/// A node for: the base is as it was, except that its elements under `written` are now those.
Ref<Vertex> record_write_into(const Variable& base, const Variable& written);

}  // namespace reel::detail
