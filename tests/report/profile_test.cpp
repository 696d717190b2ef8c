#include "milgrad/tools/report/profile.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace milgrad {
namespace {

using testing::ContainsRegex;

profiler::Profile profile_of_stages(double seconds, const std::vector<profiler::Event>& events) {
  profiler::Profile profile{.seconds = seconds, .timeline = events};
  for (const profiler::Event& event : events) {
    ++profile.stages[event.name].calls;
    profile.stages[event.name].seconds += event.seconds;
  }
  return profile;
}

TEST(Profile, AStageIsChargedNeitherForThoseInsideItNorForEachThread) {
  const std::string table = stage_table(profile_of_stages(
      10, {{"wait", false, 0, 0, 7}, {"train", false, 0, 0, 10}, {"load", false, 1, 0, 6}, {"load", false, 2, 1, 6}}));
  EXPECT_THAT(table, ContainsRegex("train +1 +10000.0 +1 +30 %"));
  EXPECT_THAT(table, ContainsRegex("load +2 +12000.0 +2 +60 %"));
  EXPECT_THAT(table, ContainsRegex("limited by: wait"));
}

TEST(Profile, AnOpIsHeldAgainstTheCeilingThatBindsIt) {
  const profiler::Profile profile{.ops = {{"product", {1, 2, 50e9, 1e9}}, {"copy", {1, 1, 1e9, 4e9}}}};
  const Ceilings ceilings{100e9, 10e9};
  EXPECT_THAT(op_table(profile, ceilings, 1), ContainsRegex("product.* 25 % compute\ncopy.* 40 % bandwidth"));
  EXPECT_THAT(op_table(profile, ceilings, 2), ContainsRegex("product.* 50 % compute\ncopy.* 80 % bandwidth"));
}

TEST(Profile, ATraceHasCompleteEventsInMicroseconds) {
  EXPECT_THAT(trace_json(profile_of_stages(1, {{"load", false, 2, 0.25, 0.5}})),
              testing::HasSubstr(R"({"name":"load","cat":"stage","ph":"X","pid":1,"tid":3,"ts":250000.000,)"
                                 R"("dur":500000.000})"));
}

}  // namespace
}  // namespace milgrad
