#include "misuse_calls.h"

namespace reel::test {
namespace {

Interpolation any_interpolation(Arguments& a) { return static_cast<Interpolation>(a.below(8)); }

GridSampleOptions any_sampling(Arguments& a) {
  return {a.flag() ? Interpolation::bilinear : any_interpolation(a),
          static_cast<GridPadding>(a.below(4)), a.flag()};
}

// With that many coordinates, where the drawn variable allows it.
Variable any_grid(Arguments& a, std::string_view axes, int coordinates) {
  Variable one = a.x(axes);
  if (!one.is_dense() || one.rank() == kMaxRank) return one;
  return stack(Variables(coordinates, one), -1);
}

}  // namespace

std::vector<Call> vision_calls() {
  return {
      CALL(interpolate, a.x("abcd"),
           {a.integers(), any_interpolation(a), a.below(4) == 0, a.below(4) == 0}),
      CALL(interpolate, a.x(a.flag() ? "abc" : "abcdd"),
           {.mode = any_interpolation(a), .scale_factor = {3 * a.number()}}),
      CALL(grid_sample, a.x("abcd"), any_grid(a, "adc", 2), any_sampling(a)),
      CALL(grid_sample, a.x("abcdd"), any_grid(a, "adcb", 3), any_sampling(a)),
      CALL(instance_norm, a.x("abc"), a.optional("b"), a.optional("b"), a.optional("b"),
           a.optional("b"), {a.flag(), a.number(), a.number()}),
      CALL(dropout2d, a.x("abcd"), a.number(), a.flag()),
      CALL(ctc_loss, a.x("abc"), a.indices(a.flag() ? "bd" : "d"), a.indices("b"), a.indices("b"),
           {a.integer(), a.reduction(), a.flag()}),
  };
}

}  // namespace reel::test
