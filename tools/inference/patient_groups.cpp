#include "milgrad/tools/inference/patient_groups.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/label_rows.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {

PatientGroups::PatientGroups(const LabelOptions& options, const std::vector<std::string>& slide_ids) {
  const std::filesystem::path& table = options.slide_table;
  if (!table.empty()) patients_ = read_patients(options, slide_ids);
  std::vector<std::string> unlisted;
  for (const std::string& id : slide_ids) {
    const std::string& patient = patients_.try_emplace(id, tcga_patient(id)).first->second;
    if (patient.empty()) unlisted.push_back(id);
  }
  require(table.empty() || unlisted.empty(), "{}: gives no patient for these slides ({}): {}", table.string(),
          unlisted.size(), listed(unlisted));
}

}  // namespace milgrad
