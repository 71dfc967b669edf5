#pragma once

#include <utility>

#include <tenon/io/file.hpp>
#include <tenon/io/identify.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/io/scanner.hpp>

namespace tenon::inline TENON_ISA {
namespace detail {

/// Indexed by `DType`.
inline constexpr std::string_view safetensors_codes[] = {
    "F32", "F64", "F16", "BF16", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL"};
inline constexpr std::string_view safetensors_metadata_key = "__metadata__";

inline DType safetensors_dtype(std::string_view code) {
  for (int i = 0; i < dtype_count; ++i)
    if (safetensors_codes[i] == code) return static_cast<DType>(i);
  fail("the element type ", code, " is not supported");
}

/// Reads the header, and each tensor as it is described.
class SafetensorsReader {
public:
  SafetensorsReader(std::string_view header, std::string_view data) : in_(header), data_(data) {}

  Weights read(WeightsMetadata& metadata) {
    Weights weights;
    in_.object([&](const std::string& name) {
      if (name == safetensors_metadata_key) return read_metadata(metadata);
      if (weights.contains(name)) fail("the tensor '", name, "' is listed twice");
      weights[name] =
          with_context([&] { return join("tensor '", name, "'"); }, [&] { return read_tensor(); });
    });
    if (!in_.at_end()) in_.refuse("its end");
    if (std::cmp_not_equal(claimed_bytes_, data_.size()))
      fail("the file has ", data_.size(), " bytes of data, but its tensors take ", claimed_bytes_);
    return weights;
  }

private:
  void read_metadata(WeightsMetadata& metadata) {
    if (!in_.accept("null"))
      in_.object([&](const std::string& key) { metadata[key] = in_.string(); });
  }

  Array read_tensor() {
    std::string code;
    Ints shape;
    bool has_shape = false;
    Ints offsets;
    in_.object([&](const std::string& key) {
      has_shape = has_shape || key == "shape";
      if (key == "dtype") code = in_.string();
      else if (key == "shape") shape = in_.sizes("[", "]");
      else if (key == "data_offsets") offsets = in_.sizes("[", "]");
      else in_.skip_value();
    });
    if (code.empty() || !has_shape || offsets.size() != 2 || offsets[0] > offsets[1])
      fail("it needs a dtype, a shape and two ascending offsets");
    return array_from_bytes(safetensors_dtype(code), shape, claim(offsets[0], offsets[1]));
  }

  /// No byte is given twice, so a small file cannot ask for much memory.
  std::string_view claim(Index begin, Index end) {
    if (std::cmp_greater(end, data_.size()))
      fail("the file is truncated: this ends at byte ", end, " of ", data_.size());
    if (begin == end) return {};
    const auto next = begin_by_end_.upper_bound(begin);
    if (next != begin_by_end_.end() && next->second < end)
      fail("its data overlaps another tensor's");
    begin_by_end_[end] = begin;
    claimed_bytes_ += end - begin;
    return data_.substr(static_cast<std::size_t>(begin), static_cast<std::size_t>(end - begin));
  }

  Scanner in_;
  std::string_view data_;
  std::map<Index, Index> begin_by_end_;
  Index claimed_bytes_ = 0;
};

TENON_DECL Weights parse_safetensors(std::string_view bytes, WeightsMetadata* metadata) {
  if (!looks_like_safetensors(bytes)) {
    // An ONNX model starts with the tag of its IR version.
    if (bytes.starts_with('\x08') && identify(bytes).empty())
      fail("this is not a safetensors file; for an ONNX model, use tenon::onnx::load_weights");
    fail_as_foreign(bytes, "a safetensors file");
  }
  const std::uint64_t header_size = decode_unsigned(bytes.substr(0, 8));
  bytes.remove_prefix(8);
  if (header_size > bytes.size()) fail("the file is truncated within its header");
  WeightsMetadata unwanted;
  return SafetensorsReader(bytes.substr(0, header_size), bytes.substr(header_size))
      .read(metadata == nullptr ? unwanted : *metadata);
}

/// The widest elements come first, which aligns every tensor without gaps.
template <class Visit> void in_safetensors_order(const Weights& weights, const Visit& visit) {
  for (const Index width : {8, 4, 2, 1})
    for (const auto& [name, array] : weights)
      if (size_of(array.dtype()) == width) visit(name, array);
}

inline void append_json_member(std::string& members, std::string_view key, std::string_view value) {
  members += join(members.empty() ? "" : ",", json_string(key), ':', value);
}

inline std::string safetensors_header(const Weights& weights, const WeightsMetadata& metadata) {
  std::string notes;
  for (const auto& [key, value] : metadata) append_json_member(notes, key, json_string(value));
  std::string members;
  if (!notes.empty()) append_json_member(members, safetensors_metadata_key, join('{', notes, '}'));

  Index offset = 0;
  in_safetensors_order(weights, [&](const std::string& name, const Array& array) {
    if (name == safetensors_metadata_key) fail("a weight cannot be named ", name);
    if (!array.has_value()) fail("the weight '", name, "' has no value");
    append_json_member(members, name,
                       join(R"({"dtype":")", safetensors_codes[static_cast<int>(array.dtype())],
                            R"(","shape":)", describe(array.shape()), R"(,"data_offsets":)",
                            describe({offset, offset + array.bytes()}), '}'));
    offset += array.bytes();
  });
  std::string header = join('{', members, '}');
  while (header.size() % 8 != 0) header += ' ';
  return header;
}

} // namespace detail

TENON_DECL Weights load_weights(const std::string& path, WeightsMetadata* metadata) {
  return detail::parse_file(path, [&](std::string_view bytes) {
    return detail::with_ties_listed(detail::parse_safetensors(bytes, metadata));
  });
}

TENON_DECL void save_weights(const std::string& path, const Weights& weights,
                             const WeightsMetadata& metadata) {
  const std::string header = detail::safetensors_header(weights, metadata);
  detail::OutputFile file(path);
  file.write(detail::encode_unsigned(header.size(), 8) + header);
  detail::in_safetensors_order(weights, [&](const std::string& /*name*/, const Array& array) {
    file.write(detail::bytes_of(array.view()));
  });
  file.commit();
}

} // namespace tenon::inline TENON_ISA
