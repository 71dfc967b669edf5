// Weights in the safetensors format.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <tenon/core/weights.hpp>
#include <tenon/io/output_file.hpp>

namespace tenon::inline TENON_ABI {

/// The free-form text that a weight file may carry.
using WeightsMetadata = std::map<std::string, std::string>;

/// Reads a safetensors file, the index of one in shards, or a folder that holds either. Elements
/// keep the types they have there; a tensor of a type that Tenon lacks is an array without a value.
/// Tied weights appear under each of their names, and share their elements.
///
///     Model<net> model(load_weights("model.safetensors"));
TENON_DECL Weights load_weights(const std::string& path, WeightsMetadata* metadata = nullptr);

/// Writes a safetensors file, which appears whole or not at all. Every array needs a value.
///
///     save_weights("model.safetensors", weights, {{"epoch", "3"}});
TENON_DECL void save_weights(const std::string& path, const Weights& weights,
                             const WeightsMetadata& metadata = {});

namespace detail {
/// `load_weights` for a file that Tenon wrote, which has no shards to find. Emitted models call it.
TENON_DECL Weights load_own_weights(const std::string& path);
TENON_DECL Weights parse_safetensors(std::string_view bytes, WeightsMetadata* metadata = nullptr);
TENON_DECL void write_safetensors(OutputFile& file, const Weights& weights,
                                  const WeightsMetadata& metadata = {});
} // namespace detail

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/safetensors.ipp>
#endif
