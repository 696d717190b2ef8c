// Cox's loss and its gradient, from a warp a patient that looks at every other patient. That is n² work where the CPU's
// sort takes n log n, but a batch has a few hundred patients, and a sort and two scans would cost more in launches and
// barriers. There are two launches, because each gradient needs the sums of all the events.
#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {
namespace {

// What the first kernel leaves for each event.
struct RiskSet {
  float tied_share, shift;
  float total;   // Of the terms of all who are at risk.
  float others;  // The same without the event's own term.
  float loss;
};

__device__ math::CoxPatient<float> cox_patient(const op::CoxLoss& op, int64_t i) {
  return {typed<float>(op.risks)[i], typed<float>(op.times)[i], typed<float>(op.events)[i]};
}

// Tied events take their turns in the order of their rows.
__device__ RiskSet risk_set_of(const op::CoxLoss& op, int64_t row) {
  const Warp warp;
  const math::CoxPatient<float> own = cox_patient(op, row);
  float top = own.risk;
  float ties = 0;
  float turn = 0;
  for (int64_t j = warp.rank(); j < op.count; j += kWarp) {
    const math::CoxPatient<float> other = cox_patient(op, j);
    if (other.at_risk(own.time)) top = math::max(top, other.risk);
    if (other.has_event_at(own.time)) ++ties;
    if (other.has_event_at(own.time) && j < row) ++turn;
  }
  ties = warp.sum(ties);
  turn = warp.sum(turn);
  const float share = math::efron_share(turn, ties);
  const float shift = warp.max(top);

  float others = 0;
  for (int64_t j = warp.rank(); j < op.count; j += kWarp) {
    const math::CoxPatient<float> other = cox_patient(op, j);
    if (j != row && other.at_risk(own.time)) others += other.term(own.time, share, shift);
  }
  others = warp.sum(others);
  const float own_term = own.term(own.time, share, shift);
  const float total = own_term + others;
  // An event that far outranks the rest has a tiny loss, which 1 + others would round away.
  const float log_total = own_term == 1 ? std::log1p(others) : std::log(total);
  return {share, shift, total, others, shift - own.risk + log_total};
}

__global__ void risk_sets_kernel(op::CoxLoss op, RiskSet* sets) {
  for (int64_t row = grid_thread() / kWarp; row < op.count; row += grid_threads() / kWarp) {
    if (!cox_patient(op, row).has_event()) continue;
    const RiskSet set = risk_set_of(op, row);
    if (Warp().rank() == 0) sets[row] = set;
  }
}

// What makes a sum over the events a mean. It is NaN if any patient is not valid, and so is every result.
__device__ float weight_of_an_event(const op::CoxLoss& op) {
  const Warp warp;
  float events = 0;
  for (int64_t i = warp.rank(); i < op.count; i += kWarp) {
    const math::CoxPatient<float> patient = cox_patient(op, i);
    events += patient.is_valid() ? patient.event : NAN;
  }
  events = warp.sum(events);
  return events == 0 ? 0 : 1 / events;
}

// The slope of the summed losses by one patient's risk.
__device__ float cox_slope(const op::CoxLoss& op, const RiskSet* sets, int64_t row) {
  const Warp warp;
  const math::CoxPatient<float> own = cox_patient(op, row);
  float slope = 0;
  for (int64_t i = warp.rank(); i < op.count; i += kWarp) {
    const math::CoxPatient<float> other = cox_patient(op, i);
    if (!other.has_event() || !own.at_risk(other.time)) continue;
    const RiskSet set = sets[i];
    // Its own event gives term / total − 1, here in a form that can't cancel.
    const float part = i == row ? -set.others : own.term(other.time, set.tied_share, set.shift);
    slope += part / set.total;
  }
  return warp.sum(slope);
}

__global__ void cox_results_kernel(op::CoxLoss op, const RiskSet* sets) {
  const Warp warp;
  const float weight = weight_of_an_event(op);
  for (int64_t row = grid_thread() / kWarp; row < op.count; row += grid_threads() / kWarp) {
    const float slope = cox_slope(op, sets, row);
    if (warp.rank() == 0) typed<float>(op.gradient)[row] = slope * weight;
  }
  if (grid_thread() >= kWarp) return;
  float loss = 0;
  for (int64_t i = warp.rank(); i < op.count; i += kWarp) {
    const float own_loss = cox_patient(op, i).has_event() ? sets[i].loss : 0;
    loss += own_loss * weight;
  }
  loss = warp.sum(loss);
  if (warp.rank() == 0) *typed<float>(op.loss) = loss;
}

}  // namespace

void execute(const op::CoxLoss& op, const Context& context) {
  constexpr int64_t kFloatsASet = sizeof(RiskSet) / sizeof(float);
  auto* sets = reinterpret_cast<RiskSet*>(context.scratch(op.count * kFloatsASet));
  const int blocks = blocks_for(op.count * kWarp, context);
  launch(risk_sets_kernel, blocks, kThreads, 0, context, op, sets);
  launch(cox_results_kernel, blocks, kThreads, 0, context, op, sets);
}

}  // namespace milgrad::cuda
