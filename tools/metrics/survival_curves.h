#pragma once

#include "milgrad/tools/metrics/resampling.h"

// Figures and curves of times to an event, as lifelines defines them.
namespace milgrad {

struct FollowUp {
  double time;
  bool event;  // If not, the patient was censored at that time.
};

// "c_index", Harrell's: of the pairs in which one is known to have had the event first, the share in which that one has
// the higher risk. Equal risks count a half.
Measure concordance_measure(const std::vector<double>& risks, const std::vector<FollowUp>& patients);

// One distinct time of a Kaplan–Meier curve.
struct SurvivalStep {
  double time;
  int at_risk, events, censored;
  Estimate survival;  // Just after that time. Its interval is Greenwood's, on the log(−log) scale.
};
std::vector<SurvivalStep> kaplan_meier(std::vector<FollowUp> patients);
// How many were followed for at least so long.
int number_at_risk(const std::vector<SurvivalStep>& curve, double time);

// Both are NaN if the two groups are never at risk together at an event.
struct LogRank {
  double chi_square, p_value;
};
LogRank log_rank_test(const std::vector<FollowUp>& first, const std::vector<FollowUp>& second);

// Each patient's event, 1 or 0, less the events that the cohort's hazard leads one to expect in their time.
std::vector<double> excess_events(const std::vector<FollowUp>& patients);

}  // namespace milgrad
