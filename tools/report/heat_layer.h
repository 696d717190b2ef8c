#pragma once

#include <string>
#include <vector>

#include "milgrad/tools/slide/image.h"

// What a map shows: its values, their unit, their colours and the words that explain them.
namespace milgrad {

// A colour to lay over the tissue.
struct Tint {
  Rgb colour{};
  uint8_t opacity = 0;  // Of 255.
};

// Lays `tint` over one RGB pixel.
inline void apply_tint(uint8_t* pixel, Tint tint) {
  constexpr int kOpaque = 255;
  for (int c = 0; c < 3; ++c)
    pixel[c] = (tint.colour[c] * tint.opacity + pixel[c] * (kOpaque - tint.opacity)) / kOpaque;
}

// A legend runs from shade 0 to this one. It is a multiple of 4, so that every tick lies on a shade.
inline constexpr int kTopShade = 248;

// Turns values into shades and into text. The first half of the way from 0 to `top` ends at `knee`.
struct HeatScale {
  uint8_t shade(float value) const;
  std::string text(float value) const;
  // The values under a legend, evenly spaced from one end to the other.
  std::vector<std::string> ticks() const;

  float knee = 0.5, top = 1;
  bool logarithmic = false;  // Beyond the knee.
  bool is_signed = false;    // If so, it is mirrored down to -top.
  int digits = 2;            // Significant ones.
  std::string unit;
};

enum class LayerKind { kAttention, kEvidence, kProbability, kUnfamiliarity };

struct HeatLayer {
  Tint tint(float value) const { return palette[scale.shade(value)]; }

  LayerKind kind = LayerKind::kAttention;
  std::string title;
  std::string quantity;           // What to call one value.
  std::string meaning;            // One plain sentence.
  std::string low_end, high_end;  // The legend's ends, in words.
  HeatScale scale;
  std::vector<Tint> palette;  // One a shade.
  std::vector<float> values;  // In the scale's unit.
};

// Each takes a value a tile, and fails if one is not finite. `name` is that of the shown class or number.
HeatLayer attention_layer(std::vector<float> scores);
HeatLayer probability_layer(std::vector<float> probabilities, const std::string& name);
HeatLayer unfamiliarity_layer(std::vector<float> unfamiliarity);
// These two take Scores::shown_evidence(). `spread` is ModelInfo's.
HeatLayer class_evidence_layer(std::vector<float> evidence, const std::string& name);
HeatLayer number_evidence_layer(std::vector<float> evidence, const std::string& name, double spread);

// `value` to so many significant digits, with no exponent and no zeros at the end of its decimals.
std::string plain_number(double value, int digits);

}  // namespace milgrad
