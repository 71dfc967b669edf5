// Says what a file really is, when it is not what was asked for.
#pragma once

#include <string>
#include <string_view>

#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

inline bool is_lfs_pointer(std::string_view bytes) {
  return bytes.starts_with("version https://git-lfs");
}

inline bool looks_like_zip(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

/// A header length below 4 GB, and then the header, which may start with space.
inline bool looks_like_safetensors(std::string_view bytes) {
  const std::size_t start = bytes.find_first_not_of(" \t\r\n", 8);
  return start != std::string_view::npos && bytes[start] == '{' &&
         bytes.substr(4, 4) == std::string_view("\0\0\0\0", 4);
}

/// With the tag of its IR version.
inline bool starts_like_onnx(std::string_view bytes) { return bytes.starts_with('\x08'); }

inline bool looks_like_text(std::string_view bytes) {
  for (const char c : bytes.substr(0, 512))
    if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\r' && c != '\t') return false;
  return true;
}

[[gnu::cold]] inline bool is_html(std::string_view bytes) {
  std::string head(bytes.substr(0, 512));
  for (char& letter : head)
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  const auto holds = [&](const char* tag) { return head.find(tag) != std::string::npos; };
  return looks_like_text(head) && (holds("<!doctype html") || holds("<html"));
}

inline std::string_view identify_text(std::string_view head) {
  if (is_lfs_pointer(head)) return "a Git LFS pointer (fetch the real file with `git lfs pull`)";
  if (is_html(head)) return "an HTML page (a download may have failed)";
  return head.starts_with("<?xml") ? "an XML document (a download may have failed)" : "a text file";
}

/// A phrase such as "a NumPy .npy file"; empty if the format is not one that people mix up.
inline std::string_view identify(std::string_view bytes) {
  constexpr std::string_view checkpoint =
      "a PyTorch checkpoint (export it with torch.onnx.export, or its weights with safetensors)";
  const std::string_view head = bytes.substr(0, 512);
  const auto holds = [&](std::string_view part) {
    return head.find(part) != std::string_view::npos;
  };

  if (bytes.empty()) return "an empty file";
  if (head.starts_with(npy_magic)) return "a NumPy .npy file";
  if (looks_like_safetensors(bytes)) return "a safetensors file";
  if (looks_like_zip(head)) {
    if (holds("data.pkl") || holds("/data/") || holds("/version")) return checkpoint;
    return holds(".npy") ? "a NumPy .npz archive" : "a zip archive";
  }
  if (head.starts_with("\x80\x02\x8a\x0a\x6c\xfc")) return checkpoint;
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5)
    return "a Python pickle";
  if (head.starts_with("\x1f\x8b")) return "a gzip archive (unpack it first)";
  if (head.starts_with("\x89HDF")) return "an HDF5 file";
  if (head.starts_with("\x89PNG")) return "a PNG image";
  if (head.starts_with("\xff\xd8\xff")) return "a JPEG image";
  if (head.starts_with("GGUF")) return "a GGUF file";
  if (head.size() >= 8 && head.substr(4, 4) == "TFL3") return "a TensorFlow Lite model";
  if (head.size() >= 8 && head.substr(4, 4) == "ORTM") return "an ONNX Runtime .ort file";
  return looks_like_text(head) ? identify_text(head) : "";
}

/// Refuses `bytes` as not being `wanted`, and says what they are if that can be told.
[[noreturn]] inline void fail_as_foreign(std::string_view bytes, std::string_view wanted) {
  const std::string_view found = identify(bytes);
  if (found.empty()) fail("this is not ", wanted);
  fail("this is not ", wanted, " but ", found);
}

} // namespace tenon::inline TENON_ABI::detail
