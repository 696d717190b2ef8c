#include "milgrad/kernels/reference/loops.h"

namespace milgrad::reference {

void Loops::execute(const op::CoxLoss& op) {
  std::vector<math::CoxPatient<double>> patients;
  patients.reserve(op.count);
  for (int64_t i = 0; i < op.count; ++i) patients.push_back({at(op.risks, i), at(op.times, i), at(op.events, i)});
  const bool valid = std::ranges::all_of(patients, &math::CoxPatient<double>::is_valid);
  const double start = valid ? 0 : NAN;
  at(op.loss, 0) = start;
  std::fill_n(op.gradient.as<double>(), op.count, start);
  const double events = std::ranges::count_if(patients, &math::CoxPatient<double>::has_event);

  for (int64_t i = 0; i < op.count; ++i) {
    if (!patients[i].has_event()) continue;
    const double when = patients[i].time;
    const auto is_tied = [&](const auto& other) { return other.has_event_at(when); };
    const double turn = std::count_if(patients.begin(), patients.begin() + i, is_tied);
    const double ties = std::ranges::count_if(patients, is_tied);
    const double share = math::efron_share(turn, ties);

    double shift = patients[i].risk;
    for (const auto& other : patients) {
      if (other.at_risk(when)) shift = std::max(shift, other.risk);
    }
    double total = 0;
    for (const auto& other : patients) {
      if (other.at_risk(when)) total += other.term(when, share, shift);
    }
    at(op.loss, 0) += (shift - patients[i].risk + std::log(total)) / events;
    for (int64_t j = 0; j < op.count; ++j) {
      if (patients[j].at_risk(when)) at(op.gradient, j) += patients[j].term(when, share, shift) / total / events;
    }
    at(op.gradient, i) -= 1 / events;
  }
}

}  // namespace milgrad::reference
