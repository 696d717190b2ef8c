#pragma once

#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/job/shard.h"

namespace milgrad {

// Which of the slides to predict are one patient's: by the slide table if there is one, and else by TCGA barcodes.
class PatientGroups {
 public:
  // Fails if a table leaves out some of the slides.
  PatientGroups(const LabelOptions& options, const std::vector<std::string>& slide_ids);

  // Empty if unknown.
  const std::string& patient(const std::string& slide_id) const { return patients_.at(slide_id); }
  // The patient or, if that is unknown, the slide's own id.
  const std::string& case_id(const std::string& slide_id) const {
    return patient(slide_id).empty() ? slide_id : patient(slide_id);
  }

 private:
  std::map<std::string, std::string> patients_;
};

// A patient's slides are scored together, and so stay in one shard. `size_of` gives a slide's share of the work.
template <class Slide, class Size>
void keep_own_patients(SharedFolder& folder, std::map<std::string, std::vector<Slide>>& by_patient,
                       const Size& size_of) {
  std::map<std::string, uintmax_t> sizes;
  for (const auto& [name, slides] : by_patient) {
    for (const Slide& slide : slides) sizes[name] += size_of(slide);
  }
  std::erase_if(by_patient, [own = folder.take(sizes)](const auto& patient) { return !own.contains(patient.first); });
}

}  // namespace milgrad
