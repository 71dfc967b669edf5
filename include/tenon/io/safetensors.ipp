// This runs once a load, but is compiled with most models. Cold code compiles much sooner.
#pragma once

#include <utility>

#include <tenon/core/compiler/cold.hpp>
#include <tenon/io/companion.hpp>
#include <tenon/io/file.hpp>
#include <tenon/io/identify.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/io/scanner.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// Indexed by `DType`.
inline constexpr std::string_view safetensors_codes[] = {
    "F32", "F64", "F16", "BF16", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL"};
inline constexpr std::string_view safetensors_metadata_key = "__metadata__";
/// A note of this and a tensor's name lists the tensor among `Weights::constants`.
inline constexpr std::string_view constant_note_prefix = "tenon.constant:";

/// Holds nothing if Tenon lacks the type, which matters only to a model that needs the tensor.
inline Array safetensors_array(std::string_view code, IntSpan shape, std::string_view bytes) {
  for (int i = 0; i < dtype_count; ++i)
    if (safetensors_codes[i] == code) return array_from_bytes(static_cast<DType>(i), shape, bytes);
  return {};
}

/// As `merge`, which takes far longer to compile.
template <class Map> void add_missing(Map& to, const Map& from) {
  for (const auto& [key, value] : from)
    if (!to.contains(key)) to[key] = value;
}

/// `save_model` stores tied weights once, and notes each other name with the stored one as its
/// value. Other notes may equal a tensor's name by chance: the format, or a number.
[[gnu::cold]] inline void add_tied_weights(Weights& weights, const WeightsMetadata& metadata) {
  const auto is_number = [](const std::string& text) {
    return text.find_first_not_of("0123456789") == std::string::npos;
  };
  Weights tied;
  for (const auto& [name, stored] : metadata) {
    if (name == "format" || (is_number(stored) && !is_number(name))) continue;
    if (const auto found = weights.find(stored); found != weights.end()) tied[name] = found->second;
  }
  add_missing(weights, tied);
}

/// Reads the header, and each tensor as it is described.
class SafetensorsReader {
public:
  SafetensorsReader(std::string_view header, std::string_view data) : in_(header), data_(data) {}

  [[gnu::cold]] Weights read(WeightsMetadata& metadata) {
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

  [[gnu::cold]] Array read_tensor() {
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
    return safetensors_array(code, shape, claim(offsets[0], offsets[1]));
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
    if (starts_like_onnx(bytes) && identify(bytes).empty())
      fail("this is not a safetensors file; for an ONNX model, use tenon::onnx::load_weights");
    fail_as_foreign(bytes, "a safetensors file");
  }
  const std::uint64_t header_size = decode_unsigned(bytes.substr(0, 8));
  bytes.remove_prefix(8);
  if (header_size > bytes.size()) fail("the file is truncated within its header");
  WeightsMetadata notes;
  Weights weights =
      SafetensorsReader(bytes.substr(0, header_size), bytes.substr(header_size)).read(notes);
  add_tied_weights(weights, notes);
  for (const auto& [key, value] : notes) {
    if (key.starts_with(constant_note_prefix))
      weights.constants.insert(key.substr(constant_note_prefix.size()));
    else if (metadata != nullptr) (*metadata)[key] = value;
  }
  return weights;
}

TENON_DECL Weights load_own_weights(const std::string& path) {
  return run_cold([&] {
    return with_ties_listed(
        parse_file(path, [](std::string_view bytes) { return parse_safetensors(bytes); }));
  });
}

/// What `model.safetensors.index.json` says.
struct ShardIndex {
  std::map<std::string, std::string> shard_of;
  WeightsMetadata metadata;

  static bool is_in(std::string_view bytes) {
    return !looks_like_safetensors(bytes) && looks_like_text(bytes) && Scanner(bytes).sees('{');
  }

  [[gnu::cold]] explicit ShardIndex(std::string_view text) {
    Scanner in(text);
    const auto read_note = [&](const std::string& key) {
      if (in.sees('"')) metadata[key] = in.string();
      else in.skip_value();
    };
    in.object([&](const std::string& key) {
      if (key == "weight_map")
        in.object([&](const std::string& name) { shard_of[name] = in.string(); });
      else if (key == "metadata" && in.sees('{')) in.object(read_note);
      else in.skip_value();
    });
    if (!in.at_end()) in.refuse("its end");
    if (shard_of.empty())
      fail("this is not a safetensors file, nor an index of shards: it has no weight_map");
  }
};

[[gnu::cold]] inline Weights read_shards(const std::string& path, ShardIndex index,
                                         WeightsMetadata* metadata) {
  Weights weights;
  Weights unlisted;
  WeightsMetadata notes;
  std::set<std::string, std::less<>> shards;
  for (const auto& entry : index.shard_of) shards.insert(entry.second);
  for (const std::string& shard : shards) {
    const Weights held =
        parse_file(companion_path(path, shard, "the shard"),
                   [&](std::string_view bytes) { return parse_safetensors(bytes, &notes); });
    for (const auto& [name, value] : held) {
      const auto listed = index.shard_of.find(name);
      const bool is_listed = listed != index.shard_of.end() && listed->second == shard;
      if (is_listed) weights[name] = value;
      else if (!unlisted.contains(name)) unlisted[name] = value;
    }
  }
  add_missing(index.metadata, notes);
  add_tied_weights(weights, index.metadata);
  for (const auto& [name, shard] : index.shard_of)
    if (!weights.contains(name)) fail("the shard '", shard, "' lacks the tensor '", name, "'");
  // What the index leaves out is in the files all the same, and may be tied to.
  add_missing(weights, unlisted);
  add_tied_weights(weights, index.metadata);
  if (metadata != nullptr)
    for (const auto& [key, value] : index.metadata) (*metadata)[key] = value;
  return weights;
}

/// The file that stands for a folder's weights: the usual one, or else the only one.
[[gnu::cold]] inline std::string weights_file_in(const std::string& folder) {
  constexpr std::string_view endings[] = {".safetensors", ".safetensors.index.json"};
  for (const std::string_view ending : endings)
    if (const std::string usual = join(folder, "/model", ending); is_regular_file(usual))
      return usual;
  for (const std::string_view ending : {endings[1], endings[0]}) {
    Vec<std::string> found;
    for (const std::string& name : names_in(folder))
      if (name.ends_with(ending)) found.push_back(name);
    if (found.size() > 1)
      fail(ErrorKind::bad_input, folder, ": the folder has ", found.size(), " files that end in ",
           ending, "; name one");
    if (!found.empty()) return join(folder, '/', found[0]);
  }
  fail(ErrorKind::bad_input, folder, ": the folder has no safetensors file");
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
  for (const std::string& name : weights.constants)
    if (weights.contains(name))
      append_json_member(notes, join(constant_note_prefix, name), json_string(""));
  std::string members;
  if (!notes.empty()) append_json_member(members, safetensors_metadata_key, join('{', notes, '}'));

  Index offset = 0;
  in_safetensors_order(weights, [&](const std::string& name, const Array& array) {
    if (name == safetensors_metadata_key)
      fail(ErrorKind::bad_input, "a weight cannot be named ", name);
    if (!array.has_value()) fail(ErrorKind::bad_input, "the weight '", name, "' has no value");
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

TENON_DECL void write_safetensors(OutputFile& file, const Weights& weights,
                                  const WeightsMetadata& metadata) {
  const std::string header = safetensors_header(weights, metadata);
  file.write(encode_unsigned(header.size(), 8) + header);
  in_safetensors_order(weights, [&](const std::string& /*name*/, const Array& array) {
    file.write(bytes_of(array.view()));
  });
}

} // namespace detail

TENON_DECL Weights load_weights(const std::string& path, WeightsMetadata* metadata) {
  return detail::run_cold([&] {
    using namespace detail;
    const std::string file = is_folder(path) ? weights_file_in(path) : path;
    return with_ties_listed(parse_file(file, [&](std::string_view bytes) {
      if (ShardIndex::is_in(bytes)) return read_shards(file, ShardIndex(bytes), metadata);
      return parse_safetensors(bytes, metadata);
    }));
  });
}

TENON_DECL void save_weights(const std::string& path, const Weights& weights,
                             const WeightsMetadata& metadata) {
  detail::OutputFile file(path);
  detail::write_safetensors(file, weights, metadata);
  file.commit();
}

} // namespace tenon::inline TENON_ABI
