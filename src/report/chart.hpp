#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace batchfit {

/// A line chart. Its texts are plain, and are escaped when it is drawn.
struct Chart {
  struct Point {
    double x = 0;
    double y = 0;
    std::optional<std::pair<double, double>> error_bar = {};
    /// Shown on hovering. A point that has it gets a marker.
    std::string tip = {};
    bool is_best = false;
    /// Written beside it, where there is room.
    std::string label = {};
  };
  struct Series {
    std::string name = {};
    /// In the order in which the line joins them.
    std::vector<Point> points = {};
    /// Each value holds until the next point.
    bool stepped = false;
    /// Sizes that failed, and why.
    std::vector<std::pair<double, std::string>> failures = {};
  };
  enum class Shape { wide, half, strip };

  std::string title = {};
  std::string unit = {};
  std::string note = {};
  Shape shape = Shape::half;
  std::vector<Series> series = {};
  std::string x_title = {};
  /// If given, these batch sizes are the x axis. Otherwise it runs from 0 to `x_end`.
  std::vector<double> sizes = {};
  double x_end = 0;
  /// A dashed line with its label.
  std::optional<std::pair<double, std::string>> limit = {};
  /// Otherwise the axis starts higher where that shows the differences better.
  bool from_zero = true;
};

/// A figure with inline SVG. Empty if no series has a point.
std::string draw(const Chart& chart);

}  // namespace batchfit
