#include "milgrad/tools/report/folder_pages.h"

#include <algorithm>
#include <cmath>

#include "milgrad/kernels/error.h"
#include "milgrad/models/statistics.h"
#include "milgrad/tools/report/html.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {
namespace {

constexpr const char* kDisagreementHeading = "Folds differ by";
constexpr const char* kFamiliarityHeading = "Like the training slides?";

enum class Slides { kFailed, kSucceeded };

// The reasons in status.csv, by slide.
std::map<std::string, std::string> read_reasons(const std::filesystem::path& folder, Slides wanted) {
  std::map<std::string, std::string> reasons;
  if (!exists(folder / "status.csv")) return reasons;
  const Table status = read_table(folder / "status.csv", {"slide_id", "outcome", "reason"});
  const size_t id = status.column({"slide_id"}), outcome = status.column({"outcome"}), why = status.column({"reason"});
  for (const TableRow& row : status.rows) {
    const Slides kind = row[outcome] == "failed" ? Slides::kFailed : Slides::kSucceeded;
    if (kind == wanted && !row[why].empty()) reasons[row[id]] = row[why];
  }
  return reasons;
}

Html familiarity_cell(const Prediction& prediction) {
  if (std::isnan(prediction.unfamiliarity)) return html("<td>not known</td>");
  return html(R"(<td data-value="{:.9g}">{}</td>)", prediction.unfamiliarity,
              prediction.unfamiliar() ? "no: unfamiliar" : "yes");
}

Html index_row(const std::filesystem::path& folder, const std::string& id, const Verdict& verdict,
               const Prediction& prediction, const ModelInfo& model) {
  const std::string name = slide_folder(id);
  const auto linked = [&](const Html& content) {
    return exists(folder / name / "index.html") ? html(R"(<a href="{}/index.html">{}</a>)", url_part(name), content)
                                                : content;
  };
  const Html preview = exists(folder / name / "preview.jpg")
                           ? linked(html(R"(<img src="{}/preview.jpg" loading="lazy" alt="map">)", url_part(name)))
                           : Html();
  const Html value =
      model.has_classes()
          ? html(R"(<td data-value="{0:.9g}"><progress value="{0:.3f}"></progress>{0:.3f}</td>)", verdict.value)
          : number_cell(verdict.value);
  return html("<tr{}><td>{}</td><td>{}</td><td>{}</td>{}{}{}</tr>\n",
              Html(prediction.unfamiliar() ? R"( class="wrong")" : ""), preview, linked(html("{}", id)), verdict.name,
              value, number_cell(prediction.disagreement), familiarity_cell(prediction));
}

Html patients_section(const std::filesystem::path& folder, const Predictions& slides, const ModelInfo& model) {
  const TargetTools& target = target_tools(model.target);
  std::map<std::string, std::vector<std::string>> slides_of;
  for (const auto& [id, slide] : slides) slides_of[slide.patient].push_back(id);
  Html rows;
  for (const auto& [patient, prediction] : read_predictions(folder, kPatientTable, model)) {
    if (slides_of[patient].size() < 2) continue;
    const Verdict verdict = target.verdict(prediction.predictions, model, model.threshold);
    rows +=
        html("<tr><td>{}</td><td>{}</td><td>{}</td>{}{}{}</tr>\n", patient, listed(slides_of[patient]), verdict.name,
             number_cell(verdict.value), number_cell(prediction.disagreement), familiarity_cell(prediction));
  }
  if (rows.markup.empty()) return {};
  return html(
      R"(<section><h2>Patients with several slides</h2><p class="note">Their slides are scored together.</p>{}</section>)",
      plain_table(
          {"Patient", "Slides", "Prediction", target.value_name(model), kDisagreementHeading, kFamiliarityHeading},
          rows));
}

struct TissueCard {
  std::string id, facts, remark;
  double oddness = 0;
  std::array<double, 3> measures{};  // Area, share of the slide and µm/px. All are 0 without tiles.
};

TissueCard read_tissue_card(const std::filesystem::path& features) {
  TissueCard card{as_utf8(features.stem().string()), "", "No tissue was found.", INFINITY};
  try {
    const FeatureHeader header = read_feature_header(features);
    if (header.tiles == 0) return card;
    const double pixels = header.tiles * header.tile_extent * header.tile_extent, mpp = header.slide_mpp;
    const double area = pixels * mpp * mpp / 1e6, share = pixels / header.slide_width / header.slide_height;
    return {.id = card.id,
            .facts = fmt::format("{} tiles · {:.3g} mm² · {:.0f} % of the slide · {:.3g} µm/px", header.tiles, area,
                                 100 * std::min(share, 1.0), mpp),
            .measures = {area, share, mpp}};
  } catch (const Error& error) {
    card.remark = error.what();
    return card;
  }
}

// A slide's oddness is its largest distance from the cohort's median, in robust deviations of a measure's logarithm.
void rank_outliers(std::vector<TissueCard>& cards) {
  constexpr double kOutlier = 3.5;
  constexpr double kDeviationsAMedianDistance = 1.4826;  // For normally distributed values.
  struct Measure {
    const char *low, *high;
    double least_deviation;  // Keeps a uniform cohort from having outliers.
  };
  constexpr Measure kMeasures[] = {{"Unusually little tissue. ", "Unusually much tissue. ", 0.15},
                                   {"Covers little of its slide. ", "Covers much of its slide. ", 0.15},
                                   {"Scanned finer than most. ", "Scanned coarser than most. ", 0.05}};
  for (size_t m = 0; m < std::size(kMeasures); ++m) {
    const Measure& measure = kMeasures[m];
    std::vector<TissueCard*> measured;
    std::vector<double> logs;
    for (TissueCard& card : cards) {
      if (!std::isfinite(std::log(card.measures[m]))) continue;
      measured.push_back(&card);
      logs.push_back(std::log(card.measures[m]));
    }
    if (logs.empty()) continue;
    const double middle = median(logs);
    std::vector<double> distances(logs.size());
    std::ranges::transform(logs, distances.begin(), [&](double value) { return std::abs(value - middle); });
    const double deviation = std::max(kDeviationsAMedianDistance * median(distances), measure.least_deviation);
    for (size_t i = 0; i < logs.size(); ++i) {
      measured[i]->oddness = std::max(measured[i]->oddness, distances[i] / deviation);
      if (distances[i] >= kOutlier * deviation) measured[i]->remark += logs[i] < middle ? measure.low : measure.high;
    }
  }
  std::ranges::sort(cards, {}, [](const TissueCard& card) { return std::pair(-card.oddness, card.id); });
}

}  // namespace

std::vector<std::string> read_remarks(const std::filesystem::path& folder) {
  std::map<std::string, int> counts;
  for (const auto& [id, remark] : read_reasons(folder, Slides::kSucceeded)) ++counts[remark];
  std::vector<std::string> remarks;
  remarks.reserve(counts.size());
  for (const auto& [remark, count] : counts)
    remarks.push_back(fmt::format("{} ({} slide{})", remark, count, count == 1 ? "" : "s"));
  return remarks;
}

std::string unfamiliar_remark(const Predictions& slides) {
  std::vector<std::string> ids;
  for (const auto& [id, slide] : slides) {
    if (slide.unfamiliar()) ids.push_back(id);
  }
  if (ids.empty()) return "";
  constexpr size_t kMostListed = 3;
  return fmt::format("unlike the model's training slides, so their predictions may not hold ({} of {}): {}", ids.size(),
                     slides.size(), listed(ids, kMostListed));
}

std::vector<std::string> read_failed_slides(const std::filesystem::path& folder) {
  std::vector<std::string> ids;
  for (const auto& [id, why] : read_reasons(folder, Slides::kFailed)) ids.push_back(id);
  return ids;
}

void write_prediction_index(const OutputFolder& out, const ModelInfo& model) {
  const std::filesystem::path folder = out.path();
  const TargetTools& target = target_tools(model.target);
  const Predictions predictions = read_predictions(folder, kSlideTable, model);
  std::vector<std::pair<std::string, Verdict>> slides;
  for (const auto& [id, slide] : predictions)
    slides.emplace_back(id, target.verdict(slide.predictions, model, model.threshold));
  if (target.ranks_slides(model))
    std::ranges::stable_sort(slides, std::greater(), [](const auto& slide) { return slide.second.value; });
  Html rows;
  for (const auto& [id, verdict] : slides) rows += index_row(folder, id, verdict, predictions.at(id), model);

  Html warnings;
  const std::string unfamiliar = unfamiliar_remark(predictions);
  if (!unfamiliar.empty()) warnings += html(R"(<li class="warning">{}</li>)", unfamiliar);
  for (const auto& [id, why] : read_reasons(folder, Slides::kFailed))
    warnings += html(R"(<li class="warning">{} failed: {}</li>)", id, why);
  for (const std::string& remark : read_remarks(folder)) warnings += html(R"(<li class="warning">{}</li>)", remark);
  const std::string summary =
      fmt::format("{} slide{}. {}", slides.size(), slides.size() == 1 ? "" : "s", target.explain(model));
  const ColumnNames header = {
      "Map", "Slide", "Prediction", target.value_name(model), kDisagreementHeading, kFamiliarityHeading};
  write_page(out.file("index.html"), "Predictions",
             filled("predictions.html", {{"summary", html("{}", summary)},
                                         {"failures", warnings},
                                         {"patients", patients_section(folder, predictions, model)},
                                         {"table", sortable_table(header, rows)}}));
}

void write_contact_sheet(const OutputFolder& out) {
  const std::filesystem::path folder = out.path();
  std::vector<TissueCard> cards;
  const std::map<std::string, std::string> failures = read_reasons(folder, Slides::kFailed);
  cards.reserve(failures.size());
  for (const auto& [id, why] : failures) cards.push_back({id, "", "Failed: " + why, INFINITY});
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string id = as_utf8(entry.path().stem().string());
    if (entry.path().extension() == ".h5" && !id.starts_with('.') && !failures.contains(id))
      cards.push_back(read_tissue_card(entry.path()));
  }
  rank_outliers(cards);
  Html sheet;
  for (const TissueCard& card : cards) {
    const Html picture =
        exists(folder / "tissue" / (card.id + ".jpg"))
            ? html(R"(<a href="tissue/{0}.jpg"><img src="tissue/{0}.jpg" loading="lazy" alt="tissue"></a>)",
                   url_part(card.id))
            : Html();
    sheet += html(R"(<li class="{}">{}<b>{}</b><small>{}</small><em>{}</em></li>)"
                  "\n",
                  card.remark.empty() ? "" : "outlier", picture, card.id, card.facts, card.remark);
  }
  const auto outliers = std::ranges::count_if(cards, [](const TissueCard& card) { return !card.remark.empty(); });
  write_page(out.file("tissue.html"), "Tissue",
             filled("tissue.html",
                    {{"slides", html("{}", cards.size())}, {"outliers", html("{}", outliers)}, {"cards", sheet}}));
}

}  // namespace milgrad
