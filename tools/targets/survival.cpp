#include "milgrad/tools/targets/survival.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/numbers.h"
#include "milgrad/tools/metrics/correlation.h"
#include "milgrad/tools/metrics/survival_curves.h"

namespace milgrad {
namespace {

// Each network gives its median training patient a risk of 0, so the cut-off owes nothing to those who are scored.
bool is_high_risk(const std::vector<double>& predictions) { return predictions[0] > 0; }
const char* risk_group(const std::vector<double>& predictions) {
  return is_high_risk(predictions) ? "high risk" : "low risk";
}

FollowUp follow_up(const SlideResult& result, const Cohort& cohort) {
  return {cohort.slides[result.slide].value, cohort.slides[result.slide].event};
}

std::vector<FollowUp> follow_ups(const SlideResults& results, const Cohort& cohort) {
  std::vector<FollowUp> all;
  for (const SlideResult& result : results) all.push_back(follow_up(result, cohort));
  return all;
}

int64_t count_events(const std::vector<FollowUp>& patients) {
  return std::ranges::count(patients, true, &FollowUp::event);
}

struct RiskGroups {
  std::vector<FollowUp> low, high;

  RiskGroups(const SlideResults& results, const Cohort& cohort) {
    for (const SlideResult& result : results) {
      std::vector<FollowUp>& group = is_high_risk(result.predictions) ? high : low;
      group.push_back(follow_up(result, cohort));
    }
  }
};

Series survival_series(const std::string& name, int colour, const std::vector<FollowUp>& patients) {
  const std::vector<SurvivalStep> curve = kaplan_meier(patients);
  Series series{.name = fmt::format("{}: {} events in {}", name, count_events(patients), patients.size()),
                .colour = colour,
                .bold = true,
                .line = {{0, 1}},
                .at_risk = [curve](double time) { return number_at_risk(curve, time); }};
  Estimate before{1, 1, 1};
  for (const SurvivalStep& step : curve) {
    for (const Estimate& level : {before, step.survival}) {
      series.line.push_back({step.time, level.value});
      series.band.push_back({step.time, level.low, level.high});
    }
    if (step.censored > 0) series.ticks.push_back(series.line.back());
    before = step.survival;
  }
  return series;
}

Plot survival_plot(ScoredSet set, const Cohort& cohort) {
  return {.title = fmt::format("Kaplan–Meier curves, {}", set_name(set)),
          .x_label = cohort.value_name == "time" ? "Time" : fmt::format("Time ({})", cohort.value_name),
          .y_label = "Share without the event",
          .shows = {{0, 0}, {0, 1}}};
}

class SurvivalTools : public TargetTools {
 public:
  std::string description() const override { return "survival (--time-column and --event-column)"; }

  Cohort read_labels(const LabelOptions& options, const std::vector<InputFile>& inputs) const override {
    return read_survival_cohort(options, inputs);
  }

  void settle_outputs(Cohort& cohort, const std::string& /*positive*/, int folds) const override {
    std::set<std::string> with_events;
    for (const LabelledSlide& slide : cohort.slides) {
      if (slide.event && slide.subset != Subset::kTest) with_events.insert(slide.patient);
    }
    const int needed = std::max(folds, 2);
    require(std::ssize(with_events) >= needed,
            "too few patients outside the test set have an event: {}, and --folds {} needs {}", with_events.size(),
            folds, needed);
    stratify(cohort, folds, {"censored", "an event"}, &LabelledSlide::event);
  }

  void check_stopping_slides(const Cohort& cohort, const Fold& fold) const override {
    require(std::ranges::any_of(fold.stopping, [&](size_t slide) { return cohort.slides[slide].event; }),
            "none of the patients that choose the epoch of fold {} has an event; use fewer or other folds", fold.name);
  }

  void name_outputs(const Cohort& /*cohort*/, ModelInfo& model) const override { model.classes = {"risk"}; }

  ColumnNames label_columns() const override { return {"time", "event"}; }

  void add_labels(CsvWriter& table, const Cohort& cohort, size_t slide) const override {
    table.number(cohort.slides[slide].value);
    table.number(cohort.slides[slide].event ? 1 : 0);
  }

  LabelOptions own_labels(const ModelInfo& /*model*/) const override {
    return {.time_column = "time", .event_column = "event"};
  }

  std::string describe(const Cohort& cohort, const std::vector<size_t>& slides) const override {
    const auto events = std::ranges::count_if(slides, [&](size_t slide) { return cohort.slides[slide].event; });
    const auto time_of = [&](size_t slide) { return cohort.slides[slide].value; };
    return fmt::format("{} with an event, {} censored, at times of up to {:g}", events, std::ssize(slides) - events,
                       time_of(std::ranges::max(slides, {}, time_of)));
  }

  Verdict verdict(const std::vector<double>& predictions, const ModelInfo& /*model*/,
                  double /*threshold*/) const override {
    return {.name = risk_group(predictions),
            .value = predictions[0],
            .details = fmt::format(
                "risk {:+.2f} standard deviations from the median training patient; higher is sooner", predictions[0]),
            .is_negative = false};
  }

  std::string value_name(const ModelInfo& /*model*/) const override { return "Risk"; }

  std::string explain(const ModelInfo& /*model*/) const override {
    return "A higher risk means an earlier event. The median training patient has 0, which divides high risk from low, "
           "and the unit is the training patients' standard deviation.";
  }

  ColumnNames columns(const ModelInfo& /*model*/) const override { return {"prediction", "risk"}; }

  void add_cells(CsvWriter& table, const std::vector<double>& predictions, const ModelInfo& /*model*/,
                 double /*threshold*/) const override {
    table.text(risk_group(predictions));
    table.number(predictions[0]);
  }

  nlohmann::ordered_json preamble(const ModelInfo& model) const override { return {{"target", model.target}}; }

  Measure measure(const SlideResults& results, const Cohort& cohort) const override {
    return concordance_measure(single_predictions(results), follow_ups(results, cohort));
  }

  std::string leading_figure() const override { return "c_index"; }

  // If every pair is in the same order, all resamples agree. Each event then counts as one trial.
  nlohmann::ordered_json figures(const SlideResults& results, const Cohort& cohort) const override {
    Estimates all = resample_patients(measure(results, cohort), by_patients(results, cohort));
    Estimate& index = all.at("c_index");
    if (index.low == index.high)
      index = wilson_interval(index.value, static_cast<double>(count_events(follow_ups(results, cohort))));
    return estimates_json(all);
  }

  void add_details(nlohmann::ordered_json& figures, const SlideResults& results, const Cohort& cohort) const override {
    const RiskGroups groups(results, cohort);
    figures["low_risk"] = {{"count", groups.low.size()}, {"events", count_events(groups.low)}};
    figures["high_risk"] = {{"count", groups.high.size()}, {"events", count_events(groups.high)}};
    if (!is_one_a_patient(results, cohort)) return;
    const LogRank test = log_rank_test(groups.high, groups.low);
    figures["log_rank"] = {{"chi_square", test.chi_square}, {"p_value", test.p_value}};
  }

  double p_value(const SlideResults& results, const Cohort& cohort) const override {
    return association_p_value(mid_ranks(single_predictions(results)), excess_events(follow_ups(results, cohort)));
  }

  std::vector<std::string> chart_names() const override { return {"kaplan-meier"}; }

  std::vector<Chart> charts(ScoredSet set, const Results& results, const Cohort& cohort) const override {
    const SlideResults scored = results.of(set);
    const RiskGroups groups(scored, cohort);
    Plot plot = survival_plot(set, cohort);
    plot.series = {survival_series("Low risk", 0, groups.low), survival_series("High risk", 1, groups.high)};
    const double p_value = log_rank_test(groups.high, groups.low).p_value;
    if (is_one_a_patient(scored, cohort) && !std::isnan(p_value))
      plot.remark = fmt::format("Log-rank test: p = {:.2g}", p_value);
    return {plot};
  }

  std::vector<NamedChart> overlays(ScoredSet set, const std::vector<Contender>& runs,
                                   const Cohort& cohort) const override {
    Plot plot = survival_plot(set, cohort);
    for (int run = 0; run < std::ssize(runs); ++run) {
      const RiskGroups groups(runs[run].results, cohort);
      plot.series.push_back(survival_series(runs[run].name + ", low", run, groups.low));
      plot.series.push_back(survival_series(runs[run].name + ", high", run, groups.high));
      plot.series.back().dashed = true;
    }
    for (Series& series : plot.series) {
      series.bold = false;
      series.band.clear();
      series.ticks.clear();
    }
    return {{"kaplan-meier", plot}};
  }

  ColumnNames appraisal_columns(const Cohort& cohort) const override {
    return {"Outcome", "Prediction", cohort.value_name, "Risk"};
  }
  std::string appraisal_order() const override { return "Events come first, from the lowest risk up."; }

  Appraisal appraise(const SlideResult& result, const Cohort& cohort) const override {
    const FollowUp patient = follow_up(result, cohort);
    return {.right = true,
            .merit = patient.event ? result.predictions[0] : INFINITY,
            .texts = {patient.event ? "event" : "censored", risk_group(result.predictions)},
            .numbers = {patient.time, result.predictions[0]}};
  }
};

}  // namespace

const TargetTools& survival_tools() {
  static const SurvivalTools tools;
  return tools;
}

}  // namespace milgrad
