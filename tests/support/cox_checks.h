#pragma once

// What Cox's loss must give on every device. The values are worked by hand.
#include "milgrad/engine/fused_ops.h"
#include "milgrad/tests/support/devices.h"

namespace milgrad {

struct CoxInputs {
  std::vector<double> risks, times, events;
};

// The loss, and then the gradient.
inline std::vector<double> cox_results(const Device& device, const CoxInputs& inputs) {
  const Shape shape{std::ssize(inputs.risks)};
  const Tensor risks = tensor_of(device, shape, inputs.risks).require_grad();
  const Tensor loss = cox_loss(risks, tensor_of(device, shape, inputs.times), tensor_of(device, shape, inputs.events));
  backward(loss);
  return concat({detach(loss), risks.grad()}, 0).values();
}

// The loss and the slopes are given as sums over the events. Each result is held to its own size.
inline void expect_cox(const Device& device, const CoxInputs& inputs, double loss, const std::vector<double>& slopes) {
  constexpr double kTolerance = 1e-6;
  constexpr double kUnderflow = 1e-37;
  const double events = std::max<double>(1, std::ranges::count(inputs.events, 1));
  std::vector<double> sums{loss};
  sums.insert(sums.end(), slopes.begin(), slopes.end());
  const std::vector<double> results = cox_results(device, inputs);
  ASSERT_EQ(results.size(), sums.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    const double mean = sums[i] / events;
    EXPECT_NEAR(results[i], mean, kTolerance * std::abs(mean) + kUnderflow)
        << "result " << i << " on " << device.info().name << ", for " << testing::PrintToString(inputs.risks);
  }
}

inline void expect_worked_cox_values(const Device& device) {
  using std::log;
  // The hazards are 1 to 5. The two events at time 0 have the sums 15 and 15 − 5/2, and the one at time 5 has 1 + 5.
  expect_cox(device, {{0, log(2), log(3), log(4), log(5)}, {5, 0, 0, 0, 7}, {1, 1, 1, 0, 0}},
             log(15 * 12.5 * 6) - log(1 * 2 * 3),
             {1.0 / 15 + 1 / 12.5 + 1.0 / 6 - 1, 2.0 / 15 + 1 / 12.5 - 1, 3.0 / 15 + 1.5 / 12.5 - 1,
              4.0 / 15 + 4 / 12.5, 5.0 / 15 + 5 / 12.5 + 5.0 / 6});
  // One who is censored before the event plays no part.
  expect_cox(device, {{9, 0, 0}, {1, 2, 3}, {0, 1, 0}}, log(2), {0, -0.5, 0.5});
  expect_cox(device, {{1, 2}, {1, 2}, {0, 0}}, 0, {0, 0});
  expect_cox(device, {{3}, {0}, {1}}, 0, {0});
}

inline void expect_cox_takes_far_risks(const Device& device) {
  using std::log;
  for (const double far : {80.0, 1e4, 1e30}) {
    // The first event costs nothing, and leaves three equal patients far below it.
    expect_cox(device, {{far, -far, -far, -far}, {1, 2, 3, 4}, {1, 1, 1, 0}}, log(3) + log(2),
               {0, 1.0 / 3 - 1, 1.0 / 3 + 0.5 - 1, 1.0 / 3 + 0.5});
    expect_cox(device, {{-far, far}, {1, 2}, {1, 1}}, 2 * far, {-1, 1});
    expect_cox(device, {{-far, far}, {1, 1}, {1, 1}}, 2 * far - log(2), {-1, 1});
    expect_cox(device, {{far, far}, {1, 2}, {1, 0}}, log(2), {-0.5, 0.5});
  }
  const double tiny = std::exp(-16);
  expect_cox(device, {{80, 64}, {1, 2}, {1, 0}}, std::log1p(tiny), {-tiny / (1 + tiny), tiny / (1 + tiny)});
}

inline void expect_cox_shows_bad_inputs(const Device& device) {
  for (const CoxInputs& inputs : {CoxInputs{{NAN, 0}, {1, 2}, {0, 1}},
                                  {{0, INFINITY}, {1, 2}, {1, 0}},
                                  {{0, 0}, {1, NAN}, {1, 0}},
                                  {{0, 0}, {1, 2}, {0, 2}},
                                  {{0, 0}, {1, 2}, {1, NAN}}}) {
    EXPECT_THAT(cox_results(device, inputs), testing::Each(testing::IsNan())) << device.info().name;
  }
}

// Risks fall from +100 to −100 over time, so that no one shift suits the risk sets. About four patients share a time.
inline void expect_cox_takes_a_cohort(const Device& device, int patients) {
  constexpr double kFirstRisk = 100;
  const int last_time = patients / 4;
  CoxInputs inputs;
  Random random(1);
  for (int i = 0; i < patients; ++i) {
    const double time = random.below(last_time);
    const double risk = kFirstRisk * (1 - 2 * time / last_time) + random.normal();
    inputs.risks.push_back(static_cast<float>(risk));
    inputs.times.push_back(time);
    inputs.events.push_back(random.below(2));
  }
  const std::vector<double> ours = cox_results(device, inputs);
  const std::vector<double> truth = cox_results(Device::reference(), inputs);
  const double tolerance = op_tolerance(Precision::kFloat32);
  EXPECT_NEAR(ours[0], truth[0], tolerance * truth[0]);
  EXPECT_LE(relative_distance(std::span(ours).subspan(1), std::span(truth).subspan(1)), tolerance);
}

inline void expect_cox_is_right(const Device& device, int patients) {
  expect_worked_cox_values(device);
  expect_cox_takes_far_risks(device);
  expect_cox_shows_bad_inputs(device);
  expect_cox_takes_a_cohort(device, patients);
}

}  // namespace milgrad
