// The files in data/, which the formats' own libraries wrote, and ways to check them.
#pragma once

#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <tenon/core/weights.hpp>

#include "support/paths.hpp"

namespace samples {

inline std::string path(const std::string& name) {
  return support::source_path("tests/io/data/" + name);
}
inline std::string bytes(const std::string& name) { return support::read_file(path(name)); }

inline std::string type_of(const tenon::Array& array) {
  return tenon::detail::describe(array.dtype(), array.shape());
}

inline std::vector<double> values_of(const tenon::Array& array) {
  std::vector<double> values(static_cast<std::size_t>(array.size()));
  tenon::Index position = 0;
  for (double& value : values) value = array.get<double>(position++);
  return values;
}

inline void check_counting(const tenon::Array& array, const std::string& type) {
  REQUIRE(type_of(array) == type + "[2,3,4]");
  for (int i = 0; i < 24; ++i) CHECK(array.get<int>(i) == i);
}

/// `weights` has [[0, 1, 100]] in every element type, under that type's name.
inline void check_every_type(const tenon::Weights& weights) {
  for (int i = 0; i <= static_cast<int>(tenon::DType::boolean); ++i) {
    const std::string name(name_of(static_cast<tenon::DType>(i)));
    CHECK(type_of(weights.at(name)) == name + "[1,3]");
    CHECK(values_of(weights.at(name)) == std::vector<double>{0, 1, name == "bool" ? 1. : 100.});
  }
}

} // namespace samples

/// The expression must throw `tenon::Error`, with `text` in its message.
#define CHECK_REFUSED(expression, text)                                                            \
  CHECK_THROWS_WITH_AS(expression, doctest::Contains(text), tenon::Error)
