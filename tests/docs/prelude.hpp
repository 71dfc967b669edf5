// What the code in the manual takes for granted.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <vector>

#include <doctest/doctest.h>

#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>
#include <tenon/train.hpp>

#include <support/paths.hpp>

#undef assert
#define assert CHECK

template <class Code> std::string printed_by(const Code& code) {
  std::ostringstream text;
  std::streambuf* const usual = std::cout.rdbuf(text.rdbuf());
  code();
  std::cout.rdbuf(usual);
  return text.str();
}

/// While it lives, the working folder is a new one with the demonstration's network as model.onnx,
/// and a tiny language model as decoder.onnx.
class ReadersFolder {
public:
  ReadersFolder() {
    std::filesystem::copy_file(support::source_path("examples/fashion_mnist/model.onnx"),
                               folder_.path("model.onnx"));
    std::filesystem::copy_file(support::source_path("tests/cases/decoders/llama_traced/model.onnx"),
                               folder_.path("decoder.onnx"));
    std::filesystem::current_path(folder_.path());
  }
  ReadersFolder(const ReadersFolder&) = delete;
  ReadersFolder& operator=(const ReadersFolder&) = delete;
  ~ReadersFolder() { std::filesystem::current_path(before_); }

private:
  std::filesystem::path before_ = std::filesystem::current_path();
  support::ScratchFolder folder_;
};
