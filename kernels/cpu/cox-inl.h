// Cox's loss by a sort and two sweeps. Each risk set holds all the later ones, so its sum grows from the latest time
// back, and a patient's gradient grows from the earliest time on. Sums are float64, since they run over all patients.
namespace milgrad::cpu::HWY_NAMESPACE {

struct CoxRow : math::CoxPatient<double> {
  int64_t index;
};

// The patients who share a time. A hazard is Σ share / sum over the time's events, with sums scaled by exp(−shift).
struct CoxTime {
  std::span<const CoxRow> rows;
  double shift = 0;
  double hazard = 0;       // For one who is censored at this time, or has a later one.
  double tied_hazard = 0;  // For one whose event is at this time.
};

// From the latest time to the earliest. It sorts `rows`, and points into them.
std::vector<CoxTime> cox_times(std::vector<CoxRow>& rows) {
  std::ranges::stable_sort(rows, std::greater(), &CoxRow::time);
  std::vector<CoxTime> times;
  times.reserve(rows.size());
  size_t first = 0;
  for (size_t end = 1; end <= rows.size(); ++end) {
    if (end < rows.size() && rows[end].time == rows[first].time) continue;
    times.push_back({.rows = std::span(rows).subspan(first, end - first)});
    first = end;
  }
  return times;
}

// Returns the sum of the events' losses, and fills in each time's shift and hazards.
double cox_losses(std::vector<CoxTime>& times) {
  double loss = 0;
  double shift = -INFINITY;
  double untied = 0;  // Σ exp(risk − shift) over those at risk, but for the events at this time.
  for (CoxTime& time : times) {
    const double later_shift = shift;
    for (const CoxRow& row : time.rows) shift = std::max(shift, row.risk);
    untied *= std::exp(later_shift - shift);
    time.shift = shift;

    double tied = 0;
    int64_t ties = 0;
    for (const CoxRow& row : time.rows) {
      const double term = std::exp(row.risk - shift);
      if (row.has_event()) {
        tied += term;
        ++ties;
        loss += shift - row.risk;
      } else {
        untied += term;
      }
    }
    for (int64_t turn = 0; turn < ties; ++turn) {
      const auto share = math::efron_share<double>(turn, ties);
      const double total = untied + share * tied;
      loss += std::log(total);
      time.hazard += 1 / total;
      time.tied_hazard += share / total;
    }
    untied += tied;
  }
  return loss;
}

void write_cox_gradient(std::span<const CoxTime> times, double events, float* gradient) {
  double earlier = 0;  // The hazards of the times before this one.
  double shift = times.back().shift;
  for (int64_t i = std::ssize(times) - 1; i >= 0; --i) {
    const CoxTime& time = times[i];
    earlier *= std::exp(time.shift - shift);  // Shifts only fall, so this can't overflow.
    shift = time.shift;
    for (const CoxRow& row : time.rows) {
      const double hazard = earlier + (row.has_event() ? time.tied_hazard : time.hazard);
      gradient[row.index] = (std::exp(row.risk - shift) * hazard - row.event) / events;
    }
    earlier += time.hazard;
  }
}

void execute(const op::CoxLoss& op) {
  std::vector<CoxRow> rows(op.count);
  for (int64_t i = 0; i < op.count; ++i) {
    rows[i] = {{op.risks.as<float>()[i], op.times.as<float>()[i], op.events.as<float>()[i]}, i};
  }
  const bool valid = std::ranges::all_of(rows, &CoxRow::is_valid);
  const double events = std::ranges::count_if(rows, &CoxRow::has_event);
  if (!valid || events == 0) {
    const float result = valid ? 0 : NAN;
    *op.loss.as<float>() = result;
    std::fill_n(op.gradient.as<float>(), op.count, result);
    return;
  }
  std::vector<CoxTime> times = cox_times(rows);
  *op.loss.as<float>() = cox_losses(times) / events;
  write_cox_gradient(times, events, op.gradient.as<float>());
}

}  // namespace milgrad::cpu::HWY_NAMESPACE
