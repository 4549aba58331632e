#include <reel/autograd/vertex.h>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/node.h>

namespace reel::detail {
namespace {

struct Graveyard {
  Vertex* waiting;
  bool is_being_emptied;
};
constinit thread_local Graveyard graveyard{};

// Out of line, because it is large and most vertices have none.
[[gnu::noinline]] void destroy_annex(Annex* annex) noexcept { delete annex; }

void free_now(Vertex* vertex) noexcept {
  if (Annex* annex = find_annex(*vertex)) destroy_annex(annex);
  if (vertex->is_node) return delete static_cast<Node*>(vertex);
  auto* variable = static_cast<VariableImpl*>(vertex);
  if (variable->origin) {
    if (Annex* annex = find_annex(*variable->origin)) annex->stop_retaining_for(*variable);
  }
  delete variable;
}

}  // namespace

void Vertex::destroy(Vertex* vertex) noexcept {
  if (graveyard.is_being_emptied) {
    vertex->next_to_free = std::exchange(graveyard.waiting, vertex);
    return;
  }
  graveyard.is_being_emptied = true;
  free_now(vertex);
  while (Vertex* next = graveyard.waiting) {
    graveyard.waiting = next->next_to_free;
    free_now(next);
  }
  graveyard.is_being_emptied = false;
}

}  // namespace reel::detail
