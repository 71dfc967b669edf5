// Draws measured rates under the processor's rooflines, as SVG.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <tenon/bench/number_text.hpp>
#include <tenon/bench/roofline.hpp>
#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

struct RooflinePoint {
  std::string series; ///< those of one series share a colour
  std::string label;  ///< shown under the pointer
  Work work;
  double seconds = 0;
};

struct Roofs {
  struct Slope {
    std::string name;
    double bytes_a_second = 0;
  };
  double flops_a_second = 0;
  std::vector<Slope> slopes; ///< the fastest first
};

/// A slope for a working set that fits each level of most processors' caches, and for memory.
inline Roofs measured_roofs(int threads) {
  Roofs roofs{peak_flops() * threads, {}};
  for (const auto& [name, bytes] : {std::pair("16 kB", 16 << 10), std::pair("256 kB", 256 << 10),
                                    std::pair("4 MB", 4 << 20), std::pair("128 MB", 128 << 20)})
    roofs.slopes.push_back({name, bandwidth_for(bytes) * threads});
  return roofs;
}

class RooflinePlot {
public:
  /// A point without operations, bytes or time has no place on logarithmic axes, and is left out.
  RooflinePlot(Span<RooflinePoint> points, const Roofs& roofs)
      : peak_(roofs.flops_a_second / giga) {
    for (const RooflinePoint& point : points)
      if (point.work.flops > 0 && point.work.bytes > 0 && point.seconds > 0)
        points_.push_back(point);
    rates_ = {std::floor(std::log10(peak_)) - 1, std::ceil(std::log10(peak_))};
    for (const RooflinePoint& point : points_) {
      intensities_.include(intensity_of(point));
      rates_.include(rate_of(point));
    }
    draw_axes();
    for (const Roofs::Slope& slope : roofs.slopes) draw_slope(slope);
    draw_line(left, y_of(peak_), right, y_of(peak_), "#444");
    draw_text(right - 4, y_of(peak_) - 5, "end", join("peak ", number_text(peak_, 4), " GFLOP/s"));
    draw_points();
  }

  std::string svg() const {
    return join(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 520" )",
                R"(font-family="sans-serif" font-size="12">)", '\n',
                R"(<rect width="860" height="520" fill="white"/>)", '\n', body_, "</svg>\n");
  }

private:
  static constexpr double giga = 1e9;
  static constexpr double left = 70, right = 660, top = 25, bottom = 465;

  /// Whole powers of ten.
  struct Decades {
    double low;
    double high;

    void include(double value) {
      low = lesser(low, std::floor(std::log10(value)));
      high = greater_of(high, std::ceil(std::log10(value)));
    }
    double fraction(double value) const { return (std::log10(value) - low) / (high - low); }
  };

  static double intensity_of(const RooflinePoint& point) {
    return static_cast<double>(point.work.flops) / static_cast<double>(point.work.bytes);
  }
  static double rate_of(const RooflinePoint& point) {
    return static_cast<double>(point.work.flops) / point.seconds / giga;
  }
  double x_of(double intensity) const {
    return left + (right - left) * intensities_.fraction(intensity);
  }
  double y_of(double rate) const { return bottom - (bottom - top) * rates_.fraction(rate); }

  /// A name from a file need not be valid UTF-8, nor hold only what XML allows.
  static std::string escaped(std::string_view text) {
    std::string result;
    for (const char c : text) {
      if (c == '<' || c == '>' || c == '&') result += join("&#", int{c}, ';');
      else result += c >= ' ' && c <= '~' ? c : '?';
    }
    return result;
  }
  static std::string attribute(std::string_view name, double value) {
    return join(' ', name, "=\"", number_text(value, 5), '"');
  }

  void draw_line(double x1, double y1, double x2, double y2, std::string_view colour) {
    body_ += join("<line", attribute("x1", x1), attribute("y1", y1), attribute("x2", x2),
                  attribute("y2", y2), " stroke=\"", colour, "\"/>\n");
  }
  void draw_text(double x, double y, std::string_view anchor, std::string_view text,
                 double degrees = 0) {
    body_ += join("<text transform=\"translate(", number_text(x, 5), ' ', number_text(y, 5),
                  ") rotate(", number_text(degrees, 4), ")\" text-anchor=\"", anchor, "\">",
                  escaped(text), "</text>\n");
  }
  void draw_dot(double x, double y, double radius, std::string_view colour,
                std::string_view title) {
    body_ +=
        join("<circle", attribute("cx", x), attribute("cy", y), attribute("r", radius), " fill=\"",
             colour, R"(" fill-opacity="0.75"><title>)", escaped(title), "</title></circle>\n");
  }

  void draw_axes() {
    for (auto power = static_cast<int>(intensities_.low); power <= intensities_.high; ++power) {
      const double value = std::pow(10.0, power);
      draw_line(x_of(value), top, x_of(value), bottom, "#ddd");
      draw_text(x_of(value), bottom + 18, "middle", number_text(value, 6));
    }
    for (auto power = static_cast<int>(rates_.low); power <= rates_.high; ++power) {
      const double value = std::pow(10.0, power);
      draw_line(left, y_of(value), right, y_of(value), "#ddd");
      draw_text(left - 6, y_of(value) + 4, "end", number_text(value, 6));
    }
    draw_text((left + right) / 2, bottom + 42, "middle", "operations for each byte");
    draw_text(left - 48, (top + bottom) / 2, "middle", "GFLOP/s", -90);
  }

  void draw_slope(const Roofs::Slope& slope) {
    constexpr double degrees_a_radian = 57.29578;
    const double bandwidth = slope.bytes_a_second / giga;
    const double first =
        greater_of(std::pow(10.0, intensities_.low), std::pow(10.0, rates_.low) / bandwidth);
    const double last = lesser(peak_ / bandwidth, std::pow(10.0, intensities_.high));
    if (first >= last) return;
    const double x = x_of(first);
    const double y = y_of(first * bandwidth);
    const double angle = std::atan2(y_of(last * bandwidth) - y, x_of(last) - x);
    draw_line(x, y, x_of(last), y_of(last * bandwidth), "#888");
    draw_text(x + 8 * std::cos(angle), y + 8 * std::sin(angle) - 3, "start",
              join(slope.name, ": ", number_text(bandwidth, 3), " GB/s"), angle * degrees_a_radian);
  }

  /// A dot's area grows with its time, so the steps that matter stand out.
  void draw_points() {
    // Okabe and Ito's colours, which the colour-blind can tell apart.
    constexpr std::string_view colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                            "#e69f00", "#56b4e9", "#000000"};
    double longest = 0;
    for (const RooflinePoint& point : points_) longest = greater_of(longest, point.seconds);
    std::vector<std::string_view> series;
    for (const RooflinePoint& point : points_) {
      const auto number =
          static_cast<std::size_t>(std::ranges::find(series, point.series) - series.begin());
      const std::string_view colour = colours[number % std::size(colours)];
      if (number == series.size()) {
        series.emplace_back(point.series);
        const double y = top + 18 * static_cast<double>(series.size());
        draw_dot(right + 20, y - 4, 5, colour, point.series);
        draw_text(right + 32, y, "start", point.series);
      }
      draw_dot(x_of(intensity_of(point)), y_of(rate_of(point)),
               3 + 6 * std::sqrt(point.seconds / longest), colour,
               join(point.label, ": ", number_text(point.seconds * 1e6, 4), " us, ",
                    number_text(rate_of(point), 4), " GFLOP/s"));
    }
  }

  double peak_;
  std::vector<RooflinePoint> points_;
  Decades intensities_{-1, 2};
  Decades rates_{};
  std::string body_;
};

} // namespace tenon::inline TENON_ABI::detail
