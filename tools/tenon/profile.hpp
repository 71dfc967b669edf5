// The time of each step of a run: as tables, as JSON, as a plot and as a trace.
#pragma once

#include <functional>
#include <string>

#include <nlohmann/json.hpp>

#include <tenon/bench/cold_cache.hpp>
#include <tenon/exec/session/session.hpp>

namespace tool {

using Json = nlohmann::ordered_json;

/// Names in a model need not be valid UTF-8.
std::string json_text(const Json& json);

/// Runs the model once, and appends its steps.
using ProfiledRun = std::function<void(tenon::Profile*)>;

/// Each step with its median time over many runs. `caches` is null unless each starts cold.
tenon::Profile typical_profile(const ProfiledRun& run_once, double seconds,
                               const tenon::detail::CacheEvictor* caches);

void print_profile(const tenon::Profile& profile, int threads);
Json profile_json(const tenon::Profile& profile, int threads);
void write_roofline(const std::string& path, const tenon::Profile& profile, int threads);

/// One run, in the Trace Event format that Chrome and Perfetto open.
void write_trace(const std::string& path, const ProfiledRun& run_once);

} // namespace tool
