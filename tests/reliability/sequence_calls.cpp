#include "misuse_calls.h"

namespace reel::test {

std::vector<Call> sequence_calls() {
  return {
      CALL(rotary_embedding, a.x(),
           {.offset = a.integer(), .axis = a.axis(), .base = a.number(), .interleaved = a.flag()}),
      CALL(rotary_embedding, a.x("abc"),
           {.positions = a.indices(a.flag() ? "b" : "ab"),
            .width = a.flag() ? 2 : a.integer(),
            .frequencies = a.flag() ? Tensor() : Tensor::ones({a.below(3)}, a.dtype())}),
      CALL(attention, a.gates(2, "abd"), a.x("acd"), a.x("acb"),
           {a.flag(), a.optional("bc"), a.number(), a.number()}),
      {"KeyValueCache",
       [](Arguments& a) {
         nn::KeyValueCache cache;
         cache.append(a.x("abc"), a.x("abd"));
         if (a.below(4) == 0) cache.truncate(a.integer());
         if (a.below(4) == 0) cache.reorder(a.indices("a"));
         const nn::CachedHeads all = cache.append(a.x("adc"), a.x("add"));
         return Variables{all.keys, all.values};
       }},
  };
}

}  // namespace reel::test
