#pragma once

#include <array>
#include <string>

// What the rows of the papers' tables train.
namespace milgrad {

struct MixedSupervisionRow {
  const char* title;
  const char* folder;
  const char* recipe;
  double annotated_share;
  const char* flag = nullptr;  // An option of the recipe to turn on.
  bool in_paper = true;
};

// Table 1 of Tourniaire et al. 2021, and two rows of our own.
inline constexpr std::array<MixedSupervisionRow, 7> kMixedSupervisionRows{{
    {"CLAM", "clam", "clam-mb", 1},
    {"mixed, 0 %", "mixed-0", "clam-mixed", 0},
    {"mixed, 10 %", "mixed-10", "clam-mixed", 0.1},
    {"mixed, 50 %", "mixed-50", "clam-mixed", 0.5},
    {"mixed, 80 %", "mixed-80", "clam-mixed", 0.8},
    {"phase 1 alone, 80 %", "phase-one-80", "clam-mixed", 0.8, "phase-one-only", /*in_paper=*/false},
    {"MS-CLAM, 80 %", "ms-clam-80", "ms-clam", 0.8, nullptr, /*in_paper=*/false},
}};

}  // namespace milgrad
