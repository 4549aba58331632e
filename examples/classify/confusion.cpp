#include "confusion.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace {

constexpr size_t kCell = 40, kLetter = 9, kEdge = 40;

// XML has no way to write control characters, U+FFFE or U+FFFF.
std::string as_xml_text(std::string_view name) {
  std::string text;
  for (size_t i = 0; i < name.size(); ++i) {
    const std::string_view rest = name.substr(i);
    if (rest.starts_with("\uFFFE") || rest.starts_with("\uFFFF")) {
      text += ' ';
      i += 2;
    } else if (std::string_view("<>&").find(name[i]) != std::string_view::npos) {
      text += fmt::format("&#{};", static_cast<int>(name[i]));
    } else {
      text += static_cast<unsigned char>(name[i]) < ' ' ? ' ' : name[i];
    }
  }
  return text;
}

std::string label(size_t x, size_t y, const char* anchor, const std::string& text,
                  bool is_upright = false, const char* colour = "black") {
  return fmt::format(
      R"svg(<text transform="translate({} {}) rotate({})" dy="4" text-anchor="{}" fill="{}">{}</text>)svg"
      "\n",
      x, y, is_upright ? -90 : 0, anchor, colour, as_xml_text(text));
}

}  // namespace

std::string confusion_svg(const std::vector<std::string>& classes,
                          const std::vector<double>& counts) {
  const size_t count = classes.size();
  const size_t start = kEdge + kLetter * std::ranges::max(classes, {}, &std::string::size).size();
  const size_t side = count * kCell;
  std::string text = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{0}" viewBox="0 0 {0} {0}" )"
      R"(font-family="sans-serif" font-size="13">)"
      "\n"
      R"(<rect width="{0}" height="{0}" fill="white"/>)"
      "\n"
      R"(<rect x="{1}" y="{1}" width="{2}" height="{2}" fill="none" stroke="#ddd"/>)"
      "\n",
      start + side + kEdge, start, side);
  text += label(start + side / 2, 14, "middle", "predicted class");
  text += label(14, start + side / 2, "middle", "true class", true);
  for (size_t row = 0; row < count; ++row) {
    const size_t y = start + row * kCell;
    text += label(start - 8, y + kCell / 2, "end", classes[row]);
    text += label(y + kCell / 2, start - 8, "start", classes[row], true);
    const double* cells = counts.data() + row * count;
    const double total = std::accumulate(cells, cells + count, 0.0);
    for (size_t column = 0; column < count; ++column) {
      if (cells[column] == 0) continue;
      const size_t x = start + column * kCell;
      const double share = cells[column] / total;
      text += fmt::format(
          R"(<rect x="{0}" y="{1}" width="{2}" height="{2}" fill="{3}" opacity="{4:.2f}"/>)"
          "\n",
          x, y, kCell, row == column ? "#1f6feb" : "#cf222e", share);
      text += label(x + kCell / 2, y + kCell / 2, "middle", fmt::format("{:.0f}", cells[column]),
                    false, share > 0.7 ? "white" : "black");
    }
  }
  return text + "</svg>\n";
}
