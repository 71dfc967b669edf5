// The files of a folder in the ONNX test layout.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include <tenon/core/error.hpp>

namespace tool {

/// KIND_0.pb, KIND_1.pb, ... as far as they go.
inline std::vector<std::string> numbered_files(const std::string& folder, std::string_view kind) {
  std::vector<std::string> paths;
  while (true) {
    std::string path = tenon::detail::join(folder, '/', kind, '_', paths.size(), ".pb");
    if (!std::filesystem::exists(path)) return paths;
    paths.push_back(std::move(path));
  }
}

inline std::vector<std::string> data_sets(const std::string& folder) {
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    if (entry.path().filename().string().starts_with("test_data_set_"))
      found.push_back(entry.path());
  if (found.empty())
    tenon::detail::fail(tenon::ErrorKind::bad_input, folder,
                        ": there is no test_data_set_0 folder");
  std::ranges::sort(found);
  return found;
}

} // namespace tool
