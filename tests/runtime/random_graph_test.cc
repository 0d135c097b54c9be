// Each random graph must be refused or run, never crash, and fusion must make no difference. Most
// useful under a sanitizer.
#include "tests/support/random_graph.h"

#include "tests/support/matchers.h"

namespace stator::testing {
namespace {

std::map<std::string, int> Grow(const std::vector<std::string>& types, bool compare_values) {
  return GrowGraphs(400, types, [&](const Recipe& recipe) {
    const auto plain = Evaluate(recipe, {.fuse = false, .reuse_memory = false});
    const auto fused = Evaluate(recipe, {});
    if (!plain.ok()) return false;
    if (!fused.ok()) {
      EXPECT_TRUE(absl::IsResourceExhausted(fused.status())) << fused.status();
    } else if (compare_values && plain->front().dtype() == DType::kF32) {
      EXPECT_TRUE(SameResults(*fused, *plain));
    } else {
      EXPECT_EQ(ToString(fused->front().shape()), ToString(plain->front().shape()));
    }
    return true;
  });
}

TEST(RandomGraphTest, NoOperatorCrashes) {
  const std::vector<std::string> types = DefaultDomainTypes();
  const std::map<std::string, int> kept = Grow(types, false);
  std::string missed;
  for (const std::string& type : types) missed += kept.contains(type) ? "" : " " + type;
  EXPECT_GT(kept.size(), types.size() * 9 / 10) << "never ran:" << missed;
}

TEST(RandomGraphTest, FusionChangesNoValue) {
  EXPECT_EQ(Grow(SmoothTypes(), true).size(), SmoothTypes().size());
}

}  // namespace
}  // namespace stator::testing
