// A scratch folder with a model in it, and files for its inputs.
#pragma once

#include <string>

#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>

#include "support/paths.hpp"

namespace command {

struct ModelFolder : support::ScratchFolder {
  std::string file = path("model.onnx");

  explicit ModelFolder(const tenon::detail::proto::Model& source) {
    write("model.onnx", serialize(source));
  }

  std::string saved(const std::string& name, const tenon::Array& array) const {
    tenon::save_npy(path(name), array.view());
    return path(name);
  }

  std::string pb(const std::string& name, const std::string& tensor,
                 const tenon::Array& value) const {
    return write(name, serialize(tenon::detail::proto::to_tensor(tensor, value)));
  }
};

} // namespace command
