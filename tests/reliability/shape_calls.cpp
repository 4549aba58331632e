#include "misuse_calls.h"

namespace reel::test {
namespace {

// Pieces of equations, in any order.
std::string garbled_equation(Arguments& a) {
  std::string text;
  for (int count = a.below(8); count > 0; --count)
    text += a.pick({"...", "...", "i", "j", "i", "K", ",", "->", ".", " ", "-", "1"});
  return text;
}

}  // namespace

std::vector<Call> shape_calls() {
  return {
      CALL(repeat, a.x(), a.integers()),
      CALL(tile, a.x(), a.integers()),
      CALL(repeat_interleave, a.x(), a.integer(),
           a.flag() ? std::optional(a.axis()) : std::nullopt),
      CALL(repeat_interleave, a.x(), a.indices("d"), a.axis()),
      CALL(roll, a.x(), a.integer()),
      CALL(roll, a.x(), a.integer(), a.axis()),
      CALL(roll, a.x(), a.integers(), a.axes()),
      CALL(meshgrid, a.several(), static_cast<GridIndexing>(a.below(2))),
      CALL(unfold, a.x(), a.axis(), a.integer(), a.integer()),
      CALL(unfold, a.x("abcd"), a.size(), {a.size(), a.size(), a.size()}),
      CALL(pixel_shuffle, a.x("abcd"), a.integer()),
      CALL(pixel_unshuffle, a.x("abcc"), a.integer()),
      CALL(diagonal, a.x(), a.integer(), a.axis(), a.axis()),
      CALL(diag_embed, a.x(), a.integer(), a.axis(), a.axis()),
      CALL(diag, a.x(), a.integer()),
      CALL(eye, a.integer(), a.integer(), a.dtype()),
      CALL(full_like, a.x(), a.number(), a.flag() ? std::optional(a.dtype()) : std::nullopt),
      CALL(outer, a.x("a"), a.x("b")),
      CALL(diff, a.x(), a.integer(), a.axis(), a.optional("?"), a.optional("?")),
      CALL(einsum, "...ij,jk,k", {a.x("abc"), a.x("cd"), a.x("d")}),
      CALL(einsum, garbled_equation(a), Variables(a.pick({1, 1, 1, 2, 0}), a.x())),
      CALL(cumprod, a.x(), a.axis()),
      CALL(cummax, a.x(), a.axis()),
      CALL(cummin, a.x(), a.axis()),
      CALL(median, a.x()),
      CALL(median, a.x(), a.axis(), a.flag()),
  };
}

}  // namespace reel::test
