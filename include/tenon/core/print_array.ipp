#pragma once

#include <cstdio>

#include <tenon/core/print_array.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

class ArrayPrinter {
public:
  explicit ArrayPrinter(ArrayView array) : array_(array) {}

  std::string print() {
    if (array_.size() == 0) return "[]";
    // The first pass finds how wide the columns are.
    append_block(0, 0);
    text_.clear();
    append_block(0, 0);
    return text_;
  }

private:
  static constexpr Index most_in_full = 1000;
  static constexpr Index edge = 3;

  std::string element_text(Index flat) const {
    if (array_.dtype == DType::boolean) return array_.get<bool>(flat) ? "true" : "false";
    if (is_unsigned(array_.dtype)) return std::to_string(array_.get<std::uint64_t>(flat));
    if (is_integer(array_.dtype)) return std::to_string(array_.get<Index>(flat));
    char digits[32];
    (void)std::snprintf(digits, sizeof digits, "%g", array_.get<double>(flat));
    return digits;
  }

  void append_block(Index axis, Index block) {
    if (axis == array_.rank()) {
      const std::string element = element_text(block);
      width_ = greater_of(width_, element.size());
      text_.append(width_ - element.size(), ' ').append(element);
      return;
    }
    const Index extent = array_.shape[axis];
    const auto breaks = static_cast<std::size_t>(array_.rank() - axis - 1);
    const std::string separator =
        "," + std::string(breaks, '\n') +
        std::string(breaks == 0 ? 1 : static_cast<std::size_t>(axis) + 1, ' ');
    text_ += '[';
    for (Index i = 0; i < extent; ++i) {
      if (i != 0) text_ += separator;
      if (i == edge && extent > 2 * edge && array_.size() > most_in_full) {
        text_ += "..." + separator;
        i = extent - edge;
      }
      append_block(axis + 1, block * extent + i);
    }
    text_ += ']';
  }

  ArrayView array_;
  std::string text_;
  std::size_t width_ = 0;
};

} // namespace detail

TENON_DECL std::string to_string(ArrayView array) { return detail::ArrayPrinter(array).print(); }

} // namespace tenon::inline TENON_ABI
