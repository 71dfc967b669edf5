// Where tests find the files they read, and put those they write.
#pragma once

#include <string>
#include <string_view>

namespace support {

/// A path in the repository, such as `source_path("tests/cases")`.
std::string source_path(std::string_view relative);

/// A path in the build folder, such as `build_path("bin/tenon")`.
std::string build_path(std::string_view relative);

/// A new folder that is removed with this object.
class ScratchFolder {
public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string path(std::string_view name = "") const;

  /// Writes a file and returns its path.
  std::string write(std::string_view name, std::string_view bytes) const;

private:
  std::string folder_;
};

std::string read_file(const std::string& path);

} // namespace support
