#include <reel/tensor/internal/digest.h>

#include <set>

#include "support/support.h"

namespace reel::test {
namespace {

uint32_t digest_of_one(const Tensor& values) { return detail::digests_of({&values, 1}).front(); }

TEST(Digests, DependOnNothingButTheElements) {
  const Tensor all = Generator(1).randn({600'004}, DType::f16);
  const Tensor unaligned = all.slice(0, 1, INT64_MAX);
  const uint32_t expected = digest_of_one(unaligned.to(Device::cpu()).clone());
  for_each_instruction_set([&] {
    const std::vector<Tensor> alike{unaligned, strided_copy(unaligned),
                                    unaligned.to(Device::cpu())};
    EXPECT_EQ(detail::digests_of(alike), std::vector(3, expected));
  });
}

TEST(Digests, TellApartOrdersSignsAndLastBits) {
  const double next = 1 + 0x1p-23;
  std::set<uint32_t> seen;
  for (const Values& values : {Values{1, 2, 3, 4, 1},
                               {2, 1, 3, 4, 1},
                               {3, 4, 1, 2, 1},
                               {1, -2, 3, -4, 1},
                               {next, 2, 3, 4, 1},
                               {1, 2, 3, 4, next},
                               {0, 0, 0, 0, 0},
                               {0, 0, 0, 0, -0.0}})
    EXPECT_TRUE(seen.insert(digest_of_one(tensor(values))).second);
}

}  // namespace
}  // namespace reel::test
