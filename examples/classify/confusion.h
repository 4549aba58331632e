#pragma once

#include <string>
#include <vector>

/// A picture of counts [true class, predicted class]. A cell's shade is its share of its row. The
/// names are UTF-8.
std::string confusion_svg(const std::vector<std::string>& classes,
                          const std::vector<double>& counts);
