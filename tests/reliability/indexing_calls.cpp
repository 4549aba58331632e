#include "misuse_calls.h"

namespace reel::test {
namespace {

Subscript any_subscript(Arguments& a) {
  const auto bound = [&] { return a.flag() ? std::optional(a.integer()) : std::nullopt; };
  switch (a.below(7)) {
    case 0: return a.flag() ? 0 : a.integer();
    case 1: return newaxis;
    case 2: return ellipsis;
    case 3: return a.mask();
    case 4: return a.indices("a");
    default: return Slice{bound(), bound(), a.flag() ? -1 : a.integer()};
  }
}

std::vector<Subscript> any_subscripts(Arguments& a) {
  std::vector<Subscript> list;
  for (int count = a.below(4); count > 0; --count) list.push_back(any_subscript(a));
  return list;
}

Variables after_any_put(Arguments& a) {
  const Variable x = a.x();
  const std::vector<Subscript> subscripts = any_subscripts(a);
  if (a.flag()) {
    x.index_put(subscripts, a.number(), a.flag());
  } else {
    x.index_put(subscripts, a.x(a.flag() ? "" : "d"), a.flag());
  }
  return {x};
}

}  // namespace

std::vector<Call> indexing_calls() {
  return {
      {"index", [](Arguments& a) { return results_of(a.x().index(any_subscripts(a))); }},
      {"index_put", after_any_put},
      {"unique", [](Arguments& a) { return results_of(unique(a.x()).values); }},
      CALL(masked_select, a.x(), a.mask()),
      CALL(masked_scatter, a.x(), a.mask(), a.x()),
      CALL(scatter, a.x(), a.axis(), a.indices(), a.x()),
      CALL(scatter, a.x(), a.axis(), a.indices(), a.number()),
      CALL(scatter_reduce, a.x(), a.axis(), a.indices(), a.x(),
           static_cast<ScatterMode>(a.below(6)), a.flag()),
      CALL(index_add, a.x(), a.axis(), a.indices("d"), a.x()),
      CALL(nonzero, a.x()),
      CALL(searchsorted, a.x(), a.x(), a.flag()),
      CALL(searchsorted, a.x("a"), a.number(), a.flag()),
      CALL(bincount, a.indices("a"), a.integer()),
      CALL(bincount, a.indices("a"), a.x("a"), a.integer()),
      CALL(histc, a.x(), a.integer(), a.number(), a.number()),
  };
}

}  // namespace reel::test
