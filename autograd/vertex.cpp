#include <reel/autograd/vertex.h>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/node.h>
#include <reel/backend/prefetch.h>

namespace reel::detail {
namespace {

struct Graveyard {
  Vertex* waiting;
  bool is_being_emptied;
};
constinit thread_local Graveyard graveyard{};

[[gnu::noinline]] void free_annex(Annex* annex) noexcept { delete annex; }

inline void free_now(Vertex* vertex) noexcept {
  if (Annex* annex = find_annex(*vertex)) free_annex(annex);
  if (vertex->is_node) return delete static_cast<Node*>(vertex);
  auto* variable = static_cast<VariableImpl*>(vertex);
  if (variable->origin) {
    if (Annex* annex = find_annex(*variable->origin)) annex->stop_retaining_for(*variable);
  }
  delete variable;
}

// Whatever dies meanwhile waits its turn, so the stack stays flat however long a chain is.
[[gnu::noinline]] void free_in_turn(Vertex* vertex) noexcept {
  graveyard.is_being_emptied = true;
  free_now(vertex);
  while (Vertex* next = graveyard.waiting) {
    graveyard.waiting = next->next_to_free;
    free_now(next);
  }
  graveyard.is_being_emptied = false;
}

// Most of what dies is a temporary, which can start no chain but by way of its node.
bool is_plain_variable(const Vertex& vertex) {
  if (vertex.is_node || find_annex(vertex) != nullptr) return false;
  const Ref<Vertex>& origin = static_cast<const VariableImpl&>(vertex).origin;
  return !origin || find_annex(*origin) == nullptr;
}

}  // namespace

void Vertex::destroy(Vertex* vertex) noexcept {
  if (is_plain_variable(*vertex)) return delete static_cast<VariableImpl*>(vertex);
  if (!graveyard.is_being_emptied) return free_in_turn(vertex);
  prefetch_row(vertex, kUsualBlockBytes);
  vertex->next_to_free = std::exchange(graveyard.waiting, vertex);
}

}  // namespace reel::detail
