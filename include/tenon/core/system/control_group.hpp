// The memory that Linux's control groups, of version 1 or 2, allow this process.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail::control_group {

inline constexpr Index no_limit = INT64_MAX;

/// Empty if it cannot be read.
[[gnu::cold]] inline std::string read_text(const std::string& path) {
  std::string text;
  std::FILE* const file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return text;
  for (int letter = std::fgetc(file); letter != EOF; letter = std::fgetc(file))
    text += static_cast<char>(letter);
  (void)std::fclose(file);
  return text;
}

/// Takes what precedes the first `separator` off the text, and that too.
inline std::string_view take(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(lesser(text.size(), head.size() + separator.size()));
  return head;
}

[[gnu::cold]] inline bool lists_memory(std::string_view controllers) {
  while (!controllers.empty())
    if (take(controllers, ",") == "memory") return true;
  return false;
}

/// The table of mounts writes a space in a path as `\040`.
[[gnu::cold]] inline std::string unescaped(std::string_view field) {
  constexpr std::size_t digits = 3;
  std::string path(take(field, "\\"));
  while (field.size() >= digits) {
    path += static_cast<char>(std::strtol(std::string(field, 0, digits).c_str(), nullptr, 8));
    field.remove_prefix(digits);
    path += take(field, "\\");
  }
  return path;
}

/// The number that starts the text, which says "max" where there is no limit.
[[gnu::cold]] inline Index limit_in(std::string_view text) {
  const Index bytes = std::strtoll(std::string(text).c_str(), nullptr, 10);
  return bytes > 0 ? bytes : no_limit;
}

/// The least limit of `group` and of its ancestors, as far as the mount shows them.
[[gnu::cold]] inline Index limit_under(const std::string& mount, std::string_view group,
                                       bool is_version_2) {
  // A group outside this process's namespace is named from above the mount, and is not in it.
  if (group.starts_with("/../") || group == "/..") return no_limit;
  Index bytes = no_limit;
  for (;; group = group.substr(0, group.rfind('/'))) {
    const std::string prefix = mount + std::string(group) + "/memory.";
    bytes = lesser(bytes, limit_in(read_text(prefix + (is_version_2 ? "max" : "limit_in_bytes"))));
    if (!is_version_2) {
      // This one takes in the ancestors that a container cannot see.
      const std::string statistics = read_text(prefix + "stat");
      std::string_view rest = statistics;
      take(rest, "hierarchical_memory_limit ");
      bytes = lesser(bytes, limit_in(rest));
    }
    if (!group.starts_with('/')) return bytes;
  }
}

/// Of `group`, wherever its hierarchy is mounted. A container's mount may start at its own group.
[[gnu::cold]] inline Index limit_of(const std::string& root, std::string_view group,
                                    bool is_version_2) {
  Index bytes = limit_under(root + (is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory"),
                            group, is_version_2);
  const std::string mounts = read_text(root + "/proc/self/mountinfo");
  for (std::string_view lines = mounts; !lines.empty();) {
    // ID PARENT DEVICE TOP PLACE OPTIONS... - TYPE SOURCE CONTROLLERS
    std::string_view line = take(lines, "\n");
    for (int field = 0; field < 3; ++field) take(line, " ");
    std::string top = unescaped(take(line, " "));
    const std::string place = unescaped(take(line, " "));
    take(line, " - ");
    const std::string_view type = take(line, " ");
    take(line, " ");
    if (top == "/") top.clear();
    if ((is_version_2 ? type == "cgroup2" : type == "cgroup" && lists_memory(line)) &&
        (group == top || group.starts_with(top + '/')))
      bytes = lesser(bytes, limit_under(root + place, group.substr(top.size()), is_version_2));
  }
  return bytes;
}

/// `root` is the folder that holds `proc` and `sys`, without its final slash.
[[gnu::cold]] inline Index memory_share(const std::string& root = "") {
  Index bytes = no_limit;
  const std::string groups = read_text(root + "/proc/self/cgroup");
  // Without that file, the groups at the top of the usual mounts are taken.
  std::string_view lines = groups.empty() ? "0::/\n1:memory:/" : groups.c_str();
  while (!lines.empty()) {
    // ID:CONTROLLERS:GROUP, where version 2 names no controllers
    std::string_view line = take(lines, "\n");
    take(line, ":");
    const std::string_view controllers = take(line, ":");
    if (controllers.empty() || lists_memory(controllers))
      bytes = lesser(bytes, limit_of(root, line, controllers.empty()));
  }
  return bytes;
}

} // namespace tenon::inline TENON_ABI::detail::control_group
