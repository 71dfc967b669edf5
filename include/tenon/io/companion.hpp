// Finding a file that another names: a model's external data, or a shard of an index.
//
// The name comes from a file that is not trusted, and so do the links around it. Neither may lead
// to the user's other files.
#pragma once

#include <string>
#include <string_view>

#include <tenon/io/file.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The folder that holds `path`, without links and with a final slash. `path` may be a link.
inline std::string real_folder_of(const std::string& path) {
  const std::string folder = resolved_path(folder_of(path));
  return folder.empty() || folder.back() == '/' ? folder : folder + '/';
}

/// Hugging Face's cache keeps files by hash. A snapshot links to `REPOSITORY/blobs/HASH`, which is
/// the file, or links on to `blobs/HA/HASH` in a store that all repositories share.
namespace hub_cache {

inline bool is_blob(const std::string& path) { return real_folder_of(path).ends_with("/blobs/"); }

/// The shared store that `path` is an entry of, or nothing.
inline std::string store_of(const std::string& path) {
  constexpr std::size_t prefix_size = 2;
  const std::string name = path.substr(path.rfind('/') + 1);
  const std::string folder = real_folder_of(path);
  const std::string prefix = join('/', name.substr(0, prefix_size), '/');
  if (name.size() <= prefix_size || !folder.ends_with(prefix) ||
      name.find_first_not_of("0123456789abcdef") != std::string::npos)
    return {};
  return folder.substr(0, folder.size() - prefix.size());
}

/// Whether a companion's chain of links reaches the shared store as its owner's would, which links
/// to `owner_blob`: through the same repository's blobs, or else directly.
inline bool leads_alike(const std::string& owner_blob, Span<std::string> chain) {
  if (chain.size() < 2) return false;
  const std::string store = store_of(chain.back());
  if (!is_blob(owner_blob)) return !store.empty() && store == store_of(owner_blob);
  const std::string blobs = real_folder_of(owner_blob);
  return real_folder_of(chain[1]) == blobs && !store.empty() &&
         store == resolved_path(blobs + "../../blobs");
}

} // namespace hub_cache

/// The real path of the file at `location`, relative to `owner`. If that is a link, the folders it
/// leads through count as its own too. `subject` is what errors call the file.
inline std::string companion_path(const std::string& owner, const std::string& location,
                                  std::string_view subject) {
  if (location.empty() || location.find('\0') != std::string::npos)
    fail(subject, " has no valid location");
  const auto refuse = [&] { fail(subject, " '", location, "' is outside the model's folder"); };
  if (location.front() == '/' || join('/', location, '/').find("/../") != std::string::npos)
    refuse();

  Vec<std::string> folders;
  std::string blob;
  for (const std::string& step : link_chain(owner)) {
    const bool is_cached = hub_cache::is_blob(step) || !hub_cache::store_of(step).empty();
    if (is_cached && !folders.empty()) {
      blob = step;
      break;
    }
    folders.push_back(real_folder_of(step));
  }
  if (!blob.empty() && hub_cache::is_blob(blob)) folders.push_back(real_folder_of(blob));

  for (const std::string& home : folders) {
    const std::string path = home + location;
    std::string resolved = resolved_path(path);
    if (home.empty() || resolved.empty()) continue;
    bool is_own = !blob.empty() && hub_cache::leads_alike(blob, link_chain(path));
    for (const std::string& folder : folders)
      is_own = is_own || (!folder.empty() && resolved.starts_with(folder));
    if (!is_own) refuse();
    if (!is_regular_file(resolved))
      fail(ErrorKind::bad_input, subject, " '", path, "' is not a regular file");
    return resolved;
  }
  fail(ErrorKind::bad_input, subject, " file '", folder_of(owner), location, "' is missing");
}

} // namespace tenon::inline TENON_ABI::detail
