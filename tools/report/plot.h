#pragma once

#include "milgrad/tools/metrics/chart.h"
#include "milgrad/tools/report/html.h"

// Figures as SVG, to stand in a page or alone in a file.
namespace milgrad {

// The axes run from 0 to a round number. Points that are not finite are left out.
Html draw_chart(const Plot& plot);
// A cell's shade is its share of its row.
Html draw_chart(const Confusion& confusion);

}  // namespace milgrad
