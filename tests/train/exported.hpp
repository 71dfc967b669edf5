// Modules that PyTorch exported, and what it made of them. data/export.py writes the files.
#pragma once

#include <tenon/io/safetensors.hpp>

#include "support/arrays.hpp"
#include "support/paths.hpp"

namespace exported {

inline std::string path(const std::string& name) {
  return support::source_path("tests/train/data/" + name);
}

inline tenon::Weights state(const std::string& name) {
  return tenon::load_weights(path(name + ".safetensors"));
}

inline tenon::Array input() { return state("results").at("x"); }

/// That `output` is what the module of that name gives for `input()`.
inline void check_output(const tenon::Array& output, const std::string& name) {
  support::check_close(output.view(), state("results").at(name).view(), 1e-5);
}

} // namespace exported
