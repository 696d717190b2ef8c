#pragma once

#include "milgrad/weights/state_dict.h"

namespace milgrad {

// Renames tensors to the names that the models use; tensors that already have them pass through.
//
// Backbones use timm's names, which torchvision shares. Hugging Face's ResNet names are translated, a leading "module."
// is dropped, and so are batch norm's step counters.
//
// CLAM's checkpoints become these, each with .weight and .bias, for n classes and K = 1 (SB) or n (MB) branches:
//   embed [H, D]    attention.gates [2A, H], tanh rows first    attention.score [K, A]
//   classify [n, H]    instance [2n, H], with head c in rows 2c and 2c + 1
StateDict canonical_names(const StateDict& state);

// The inverse for one MIL head: a state dict that CLAM's own classes load.
StateDict clam_names(const StateDict& head);

}  // namespace milgrad
