#pragma once

#include "milgrad/kernels/math/scalar.h"

// Cox's partial likelihood, with Efron's rule for ties. An event's risk set is every patient whose time is at least its
// own, and the event costs
//   log Σ_j share_j · exp(risk_j) − its own risk.
// Every back end first takes the set's largest risk out of the exponents. One shift for all the sets would not do: once
// an early patient at +80 has left, a set of patients at −80 would sum to zero.
namespace milgrad::math {

// Tied events happened in some unknown order. By turn l of d, each of them is still at risk with this probability.
template <class T>
MILGRAD_FORMULA T efron_share(T turn, T ties) {
  return (ties - turn) / ties;
}

template <class T>
struct CoxPatient {
  T risk, time, event;

  MILGRAD_FORMULA bool has_event() const { return event == 1; }
  MILGRAD_FORMULA bool is_valid() const {
    return std::isfinite(risk) && !std::isnan(time) && (event == 0 || event == 1);
  }
  MILGRAD_FORMULA bool at_risk(T when) const { return time >= when; }
  MILGRAD_FORMULA bool has_event_at(T when) const { return has_event() && time == when; }

  // This patient's term in the sum of an event at `when`. The patient must be at risk then.
  MILGRAD_FORMULA T term(T when, T tied_share, T shift) const {
    const T share = has_event_at(when) ? tied_share : 1;
    return share * std::exp(risk - shift);
  }
};

}  // namespace milgrad::math
