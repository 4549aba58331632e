#include "support/op_table.h"

namespace reel::test {
namespace {

RotaryOptions at_given_positions() {
  return {.positions = ids({4, 0, 3'000'001, -2, 70'000, 1}).reshape({2, 3}),
          .frequencies = tensor({0.75, 0x1p-9})};
}

AttentionOptions after_one_cached_key() { return {.causal = true, .query_offset = 1}; }

}  // namespace

std::vector<OpRow> sequence_ops() {
  const std::vector<Shapes> even_rows{{{2, 2}}, {{2, 3, 4}}, {{0, 3, 2}}, {{2, 0}}};
  const std::vector<Shapes> grouped{{{4, 1, 1}, {2, 2, 1}, {2, 2, 1}},
                                    {{1, 4, 2, 2}, {1, 2, 3, 2}, {1, 2, 3, 1}},
                                    {{0, 4, 1, 2}, {0, 2, 2, 2}, {0, 2, 2, 1}}};
  constexpr Domain kAny = Domain::any;
  return {
      {"rotary", OP(rotary_embedding(x[0])), even_rows},
      {"rotary_interleaved", OP(rotary_embedding(x[0], {.interleaved = true})), even_rows},
      {"rotary_in_part",
       OP(rotary_embedding(x[0], {.offset = 5, .axis = 1, .base = 100, .width = 4})),
       {{{1, 2, 2, 5}}}},
      {"rotary_at_positions", OP(rotary_embedding(x[0], at_given_positions())), {{{2, 1, 3, 4}}}},
      {"attention_grouped", OP(attention(x[0], x[1], x[2])), grouped, kAny, 3},
      {"attention_grouped_causal", OP(attention(x[0], x[1], x[2], after_one_cached_key())), grouped,
       kAny, 3},
      {"attention_grouped_biased",
       OP(attention(x[0], x[1], x[2], {.mask = x[3]})),
       {{{4, 1, 1}, {2, 2, 1}, {2, 2, 1}, {4, 1, 2}}},
       kAny,
       3},
  };
}

}  // namespace reel::test
