#include "support/paths.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace support {

std::string source_path(std::string_view relative) {
  return std::string(TENON_SOURCE_DIR "/").append(relative);
}

std::string build_path(std::string_view relative) {
  return std::string(TENON_BUILD_DIR "/").append(relative);
}

ScratchFolder::ScratchFolder() : folder_(std::filesystem::temp_directory_path() / "tenon-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string ScratchFolder::path(std::string_view name) const {
  return (folder_ + "/").append(name);
}

std::string ScratchFolder::write(std::string_view name, std::string_view bytes) const {
  const std::filesystem::path file = path(name);
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

} // namespace support
