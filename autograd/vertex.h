#pragma once

#include <atomic>
#include <cstdint>

#include <reel/autograd/attributes.h>
#include <reel/backend/memory.h>
#include <reel/base/ref.h>
#include <reel/tensor/tensor.h>

// What a Variable points to. It is in a public header only so that ops can be inlined.
namespace reel::detail {

/// A place on the tape at which gradients are summed: a leaf variable, or the Node of the op that
/// made a result. Edges point to vertices, so a graph keeps no values alive but the saved ones.
struct Vertex : RefCounted, Pooled {
  explicit Vertex(bool node) : is_node(node), stop_gradient(!node) {}

  /// Frees it, and then whatever only it kept alive, without recursion.
  static void destroy(Vertex* vertex) noexcept;

  bool wants_gradient() const {
    if (stop_gradient.load(std::memory_order_relaxed)) return false;
    const Attributes* attributes = annex.load(std::memory_order_acquire);
    return attributes == nullptr || attributes->trainable;
  }

  const bool is_node;
  std::atomic<bool> stop_gradient;
  union {
    uint64_t trace_id = 0;  ///< Above that of each input. 0 for a leaf.
    Vertex* next_to_free;   ///< Once it is dead.
  };
  /// An `Annex`, which also holds hooks and the stored gradient. Null until one of them is used.
  std::atomic<Attributes*> annex = nullptr;
};

struct VariableImpl final : Vertex {
  VariableImpl(Tensor tensor, Ref<Vertex> node)
      : Vertex(false), value(std::move(tensor)), origin(std::move(node)) {}

  /// Where this variable's gradient is summed.
  Vertex& vertex() { return origin ? *origin : *this; }

  Tensor value;
  Ref<Vertex> origin;  ///< Null for a leaf.
};

}  // namespace reel::detail
