// Changes one entry of a model file's metadata, and no other byte of it.
#pragma once

#include <tenon/io/onnx/proto/wire.hpp>
#include <tenon/io/output_file.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// Writes `model`, which has been parsed without fault, with `value` as its only one for `key`.
inline void write_with_metadata(OutputFile& file, std::string_view model, std::string_view key,
                                std::string_view value) {
  const auto has_key = [&](std::string_view entry) {
    for (FieldReader fields(entry); fields.next();) {
      if (fields.number() == field::key_value::key) return fields.bytes() == key;
      fields.skip();
    }
    return false;
  };
  for (FieldReader fields(model); fields.next();) {
    bool is_replaced = false;
    if (fields.number() == field::model::metadata_props) is_replaced = has_key(fields.bytes());
    else fields.skip();
    const std::size_t length = model.size() - fields.bytes_left();
    if (!is_replaced) file.write(model.substr(0, length));
    model.remove_prefix(length);
  }
  FieldWriter entry;
  entry.bytes(field::key_value::key, key);
  entry.bytes(field::key_value::value, value);
  FieldWriter added;
  added.message(field::model::metadata_props, entry);
  added.write_to([&](std::string_view piece) { file.write(piece); });
}

} // namespace tenon::inline TENON_ABI::detail::proto
