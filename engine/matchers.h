#pragma once

#include <gmock/gmock.h>

#include "milgrad/engine/function_check.h"

// For GoogleTest: EXPECT_THAT(gradcheck(...), Passes()). A failure prints the report.
namespace milgrad {

MATCHER(Passes, negation ? "fails the gradient check" : "passes the gradient check") { return arg.passed(); }

inline void PrintTo(const GradcheckReport& report, std::ostream* out) { *out << report.describe(); }
inline void PrintTo(const FunctionReport& report, std::ostream* out) { *out << report.describe(); }

}  // namespace milgrad
