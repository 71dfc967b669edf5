// What `tenon compare` and `tenon quantize` share: their inputs and their report.
#pragma once

#include <string>

#include <tenon/quantize/compare.hpp>

#include "inputs.hpp"

namespace tool {

/// The given inputs, with random ones for the rest.
tenon::Sample completed_sample(const ModelFile& model, const GivenInputs& given);

/// Such as `1.25%`.
std::string percentage(double fraction);

void print_comparison(const tenon::Comparison& comparison);

} // namespace tool
