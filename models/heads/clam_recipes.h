#pragma once

#include "milgrad/models/heads/clam_losses.h"
#include "milgrad/models/training/bag_training.h"

namespace milgrad {

enum class ClamRecipe { kAbmil, kClamSb, kClamMb, kClamMixed, kMsClam };

struct ClamTraining {
  ClamRecipe recipe = ClamRecipe::kClamSb;
  FitOptions fit;
  ClamLossOptions losses;
  bool balanced = false;       // Draw every class equally often.
  double annotated_share = 1;  // Of the annotated training slides, how many give their tile labels.
  bool phase_two = true;       // Of clam-mixed.

  // The recipe's own settings. The paper on mixed supervision prints β2 = 0.99, where its authors' later code has
  // 0.999.
  static ClamTraining of(ClamRecipe recipe, bool as_published = false);
  bool multi_branch() const { return recipe == ClamRecipe::kClamMb || recipe == ClamRecipe::kClamMixed; }
  bool reads_annotations() const { return recipe == ClamRecipe::kClamMixed || recipe == ClamRecipe::kMsClam; }
};

// Trains on the bags of `training`, whose annotations are the only ones that it reads.
std::vector<EpochRecord> train(const Clam& model, const ClamTraining& options, BagStore& bags,
                               const std::vector<int>& training, const std::vector<int>& validation);

}  // namespace milgrad
