// Protocol buffer fields, read and written through protozero.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <tenon/io/file.hpp>
#include <tenon/io/onnx/proto/fields.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// The bytes are not a well-formed message of the type that was expected.
struct Malformed : protozero::exception {};

/// Walks the fields of a message. protozero only asserts on wire types; this checks them.
class FieldReader {
public:
  explicit FieldReader(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() { return reader_.next(); }
  field::Number number() const { return reader_.tag(); }
  void skip() { reader_.skip(); }
  std::size_t bytes_left() const { return reader_.length(); }

  Index integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// Calls `take` with each value of a repeated field, packed or not.
  template <class Take> void integers(const Take& take) {
    if (!is_packed()) return take(integer());
    for (const Index value : reader_.get_packed_int64()) take(value);
  }
  template <class Take> void floats(const Take& take) {
    if (!is_packed()) return take(real());
    for (const float value : reader_.get_packed_float()) take(value);
  }
  template <class Take> void doubles(const Take& take) {
    if (!is_packed()) return take(expect(Wire::fixed64).get_double());
    for (const double value : reader_.get_packed_double()) take(value);
  }

private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& expect(Wire wire) {
    if (reader_.wire_type() != wire) throw Malformed();
    return reader_;
  }

  protozero::pbf_reader reader_;
};

/// Builds a message. The bytes of arrays are not copied until it is written out.
class FieldWriter {
public:
  void integer(field::Number number, Index value) {
    protozero::pbf_writer(text_).add_int64(number, value);
  }
  void real(field::Number number, float value) {
    protozero::pbf_writer(text_).add_float(number, value);
  }
  void bytes(field::Number number, std::string_view value) {
    open(number, static_cast<Index>(value.size()));
    text_ += value;
  }
  /// Leaves an empty string out.
  void text(field::Number number, std::string_view value) {
    if (!value.empty()) bytes(number, value);
  }
  /// Takes fields that are encoded already.
  void append(std::string_view fields) { text_ += fields; }
  void array(field::Number number, const Array& value) {
    open(number, value.bytes());
    arrays_.emplace_back(text_.size(), value);
    array_bytes_ += value.bytes();
  }
  void message(field::Number number, const FieldWriter& inner) {
    open(number, inner.size());
    for (const auto& [position, array] : inner.arrays_)
      arrays_.emplace_back(text_.size() + position, array);
    array_bytes_ += inner.array_bytes_;
    text_ += inner.text_;
  }

  Index size() const { return static_cast<Index>(text_.size()) + array_bytes_; }

  /// Calls `write` with each piece of the message in turn.
  template <class Write> void write_to(const Write& write) const {
    const std::string_view text = text_;
    std::size_t done = 0;
    for (const auto& [position, array] : arrays_) {
      write(text.substr(done, position - done));
      write(bytes_of(array.view()));
      done = position;
    }
    write(text.substr(done));
  }

private:
  void open(field::Number number, Index length) {
    const auto wire = static_cast<unsigned>(protozero::pbf_wire_type::length_delimited);
    protozero::add_varint_to_buffer(&text_, (number << 3U) | wire);
    protozero::add_varint_to_buffer(&text_, static_cast<std::uint64_t>(length));
  }

  std::string text_;
  std::vector<std::pair<std::size_t, Array>> arrays_; ///< with their positions in `text_`
  Index array_bytes_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::proto
