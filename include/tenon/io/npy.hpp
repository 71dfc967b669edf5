// NumPy's .npy format.
#pragma once

#include <string>
#include <string_view>

#include <tenon/core/array.hpp>
#include <tenon/io/output_file.hpp>

namespace tenon::inline TENON_ABI {

/// Reads versions 1 to 3, in either byte order and either memory order.
///
///     const Array image = load_npy("image.npy");
TENON_DECL Array load_npy(const std::string& path);

/// The file appears whole or not at all. NumPy has no bfloat16, so that is widened to float32.
///
///     save_npy("scores.npy", session.run({image})[0]);
TENON_DECL void save_npy(const std::string& path, ArrayView array);
inline void save_npy(const std::string& path, const Array& array) { save_npy(path, array.view()); }

namespace detail {
TENON_DECL Array parse_npy(std::string_view bytes);
TENON_DECL void write_npy(OutputFile& file, ArrayView array);
} // namespace detail

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/npy.ipp>
#endif
