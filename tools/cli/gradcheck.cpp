#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/models/model_cases.h"
#include "milgrad/tools/cli/commands.h"

namespace milgrad {
namespace {

struct GradcheckRow {
  std::string name;
  std::function<std::optional<GradcheckReport>()> gradients;  // Nothing if it has none.
  std::function<Agreement(const Device&)> agreement;
};

std::vector<GradcheckRow> gradcheck_rows() {
  const std::vector<OpCase> small = op_cases(CaseSize::kSmall), large = op_cases(CaseSize::kOdd);
  const std::vector<ModelCase> narrow = model_cases(2), broad = model_cases(16);
  std::vector<GradcheckRow> rows;
  rows.reserve(small.size() + narrow.size());
  for (const OpCase& op : small) {
    const auto twin = std::ranges::find(large, op.name, &OpCase::name);
    rows.push_back({op.name, [op] { return op.differentiable ? std::optional(gradcheck(op)) : std::nullopt; },
                    [compared = twin == large.end() ? op : *twin](const Device& on) { return compare(compared, on); }});
  }
  for (size_t i = 0; i < narrow.size(); ++i) {
    const auto gradients = [model = narrow[i]] {
      const ModelCase::Instance instance = model.make(Device::reference());
      return gradcheck(instance.loss, instance.parameters, {.max_entries = 0, .directions = 2});
    };
    rows.push_back({narrow[i].name, gradients, [model = broad[i]](const Device& on) { return compare(model, on); }});
  }
  return rows;
}

bool print_gradcheck_row(const GradcheckRow& row, const std::vector<Device>& devices) {
  std::string cells = fmt::format("{:>8}{:>7}{:>8}", "-", "-", "-"), faults;
  if (const std::optional<GradcheckReport> report = row.gradients()) {
    cells = fmt::format("{:>8}{:>7}{:>8.3f}", report->probes, report->kinks.size(), report->worst);
    if (!report->passed()) faults += "\n  " + report->describe();
  }
  for (const Device& device : devices) {
    const Agreement agreement = row.agreement(device);
    cells += fmt::format("{:>12.1e}", agreement.error);
    if (agreement.passed()) continue;
    faults +=
        fmt::format("\n  on {}, {} may be off by {:.1e}", device.info().name, agreement.where, agreement.tolerance);
  }
  fmt::print("{:<36}{}  {}{}\n", row.name, cells, faults.empty() ? "ok" : "FAILED", faults);
  return faults.empty();
}

}  // namespace

int gradcheck_command(CommandLine& line, const Monitor& monitor) {
  std::string name;
  line.option("name", &name, "Only the ops, losses and models whose names hold this");
  line.parse("milgrad gradcheck nt_xent");
  std::vector<GradcheckRow> rows = gradcheck_rows();
  std::erase_if(rows, [&](const GradcheckRow& row) { return row.name.find(name) == std::string::npos; });
  if (rows.empty()) fail<UsageError>("nothing is named like '{}'; milgrad gradcheck alone lists every name", name);

  ComputeOptions options = line.compute();
  if (options.precision == "auto") options.precision = "fp32";
  const Compute compute(options, Work::kTraining, monitor);
  std::vector<Device> devices{compute.device()};
  if (!compute.device().info().on_host) devices.insert(devices.begin(), Device::cpu());

  fmt::print("{:<36}{:>8}{:>7}{:>8}", "name", "probes", "kinks", "worst");
  for (const Device& device : devices) {
    const BackendInfo& info = device.info();
    fmt::print("{:>12}", fmt::format("{} {}", info.on_host ? "cpu" : "cuda", precision_name(info.precision)));
  }
  fmt::print("\n");
  size_t failed = 0;
  for (const GradcheckRow& row : rows) {
    const bool passed = print_gradcheck_row(row, devices);
    if (!passed) ++failed;
  }
  fmt::print(
      "\n{} checked, {} failed. worst: the largest error against float64 differences, as a share of what is allowed.\n"
      "A device's column: its relative distance from the float64 reference.\n",
      rows.size(), failed);
  return failed == 0 ? 0 : 1;
}

}  // namespace milgrad
