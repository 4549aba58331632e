#include "support/op_table.h"

namespace reel::test {
namespace {

Variable padded_in(PadMode mode, const Variable& x) {
  return pad(x, {2, 1, 0, 1, 1, -1}, {.mode = mode});
}

}  // namespace

std::vector<OpRow> shape_ops() {
  const auto [one, two, cube_or_empty] = CommonShapes();
  const std::vector<Shapes> few{{Shape{}}, {{3}}, {{2, 3}}, {{2, 0}}};
  const std::vector<Shapes> cubes{{{2, 3, 4}}, {{1, 5, 1}}, {{0, 3, 2}}};
  const std::vector<Shapes> images{{{1, 2, 3, 4}}, {{1, 4, 3}}, {{0, 2, 3, 3}}};
  const std::vector<Shapes> volumes{{{1, 1, 3, 2, 3}}, {{1, 2, 3, 2, 3}}};
  const std::vector<Shapes> vectors{{{3}, {4}}, {{2}, {1}}, {{0}, {2}}};
  return {
      {"repeat", OP(repeat(x[0], {2, 1, 2})), few},
      {"tile", OP(tile(x[0], {2})), few},
      {"repeat_interleave", OP(repeat_interleave(x[0], 2, 1)), cube_or_empty},
      {"repeat_interleave_flat", OP(repeat_interleave(x[0], 3)), few},
      {"repeat_interleave_counts",
       OP(repeat_interleave(x[0], ids({2, 0, 3}), -1)),
       {{{3}}, {{2, 3}}, {{0, 3}}}},
      {"roll", OP(roll(x[0], -7, 1)), cube_or_empty},
      {"roll_flat", OP(roll(x[0], 4)), few},
      {"roll_several", OP(roll(x[0], {1, -1, 2, 1}, {0, 1, -1, 2})), cube_or_empty},
      {"meshgrid", OP(stack(meshgrid({x[0], x[1]}))), vectors},
      {"meshgrid_xy",
       OP(stack(meshgrid({x[0], x[1], x[1]}, GridIndexing::xy))),
       {{{3}, {2}}, {{}, {2}}}},
      {"unfold_overlapping", OP(unfold(x[0], 0, 5, 2)), {{{6}}, {{12, 2}}, {{7}}, {{9, 0}}}},
      {"unfold_apart", OP(unfold(x[0], 1, 2, 3)), cubes},
      {"unfold_patches", OP(unfold(x[0], {2, 3}, {.padding = {0, 1}})), images},
      {"unfold_patches_dilated",
       OP(unfold(x[0], 3, {.stride = {2, 1}, .padding = 2, .dilation = {1, 2}})), images},
      {"pixel_shuffle", OP(pixel_shuffle(x[0], 2)), {{{4, 1, 2}}, {{2, 8, 2, 1}}, {{0, 4, 2, 2}}}},
      {"pixel_unshuffle",
       OP(pixel_unshuffle(x[0], 2)),
       {{{1, 2, 4}}, {{2, 1, 2, 4, 2}}, {{2, 0, 2, 2}}}},
      {"diagonal", OP(diagonal(x[0])), cube_or_empty},
      {"diagonal_offset", OP(diagonal(x[0], -1, 2, 1)), cube_or_empty},
      {"diag_embed", OP(diag_embed(x[0], 1, 2, 0)), {{{1, 1}}, {{2, 3}}, {{2, 0}}}},
      {"diag", OP(diag(x[0], -1)), {{{3}}, {{4, 3}}, {{0}}}},
      {"eye", OP(x[0] * eye(2, 3, x[0].dtype(), x[0].device())), {{{2, 3}}}},
      {"full_like", OP(x[0] * full_like(x[0], 1.5)), few},
      {"outer", OP(outer(x[0], x[1])), vectors},
      {"diff", OP(diff(x[0])), cube_or_empty},
      {"diff_twice",
       OP(diff(x[0], 2, 0, 2 * x[0], x[1])),
       {{{3}, {1}}, {{2, 2}, {3, 2}}, {{0}, {1}}},
       Domain::any,
       1},
      {"pad_reflect_volume", OP(padded_in(PadMode::reflect, x[0])), volumes},
      {"pad_replicate_volume", OP(padded_in(PadMode::replicate, x[0])), volumes},
      {"pad_circular_volume", OP(padded_in(PadMode::circular, x[0])), volumes},

      {"cumprod", OP(cumprod(x[0], -1)), few},
      {"cumprod_middle", OP(cumprod(x[0], 1)), cube_or_empty},
      {"cummax", OP(cummax(x[0], -1).values), one},
      {"cummin", OP(cummin(x[0], 1).values), cube_or_empty},
      {"median", OP(median(x[0])), {{Shape{}}, {{19}}, {{2, 3}}}},
      {"median_middle", OP(median(x[0], 1).values), cubes},

      {"einsum_batch",
       OP(einsum("bqhd,bkhd->bhqk", x)),
       {{{2, 2, 2, 2}, {2, 1, 2, 2}}, {{1, 2, 2, 3}, {2, 2, 1, 3}}, {{1, 2, 1, 0}, {1, 2, 1, 0}}}},
      {"einsum_implicit",
       OP(einsum("...ja, Z...j", x)),
       {{{3, 2}, {2, 3}}, {{2, 1, 2, 2}, {2, 3, 2}}, {{3, 2}, {2, 1}}, {{0, 2}, {2, 1}}}},
      {"einsum_diagonals",
       OP(einsum("iji,kjj->ik", x)),
       {{{2, 3, 2}, {2, 3, 3}}, {{1, 2, 1}, {2, 1, 1}}}},
      {"einsum_single", OP(einsum("i...ij->j", x)), {{{2, 2, 3}}, {{2, 3, 2, 2}}, {{0, 0, 2}}}},
      {"einsum_outer", OP(einsum("ib,,bj->jbi", x)), {{{2, 3}, {}, {3, 2}}, {{2, 1}, {}, {3, 1}}}},
      {"einsum_chain", OP(einsum("ab,cd,bc,d->a", x)), {{{2, 3}, {2, 3}, {3, 2}, {3}}}},
  };
}

}  // namespace reel::test
