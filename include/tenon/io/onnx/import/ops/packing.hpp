// Codes of a few bits that are packed into words, and the block formats of GGUF files.
#pragma once

#include <bit>

#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/bit_cast.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// The place values of `count` digits, the lowest first.
inline Var place_values(Graph& graph, DType dtype, Index radix, Index count) {
  Ints values{1};
  while (values.size() < count) values.push_back(values.back() * radix);
  return internals(graph).literal_from_words(dtype, {count}, values);
}

/// The digits of each number on the last axis, the lowest first, side by side as uint8.
inline Var digits_of(Var numbers, Index radix, Index count) {
  Graph& graph = numbers.graph();
  const Var column = unsqueeze(numbers, {-1});
  const Var digits =
      radix == 2 ? shift_right(column, cast(graph.integers(iota(0, count)), numbers.dtype())) & 1
                 : column / place_values(graph, numbers.dtype(), radix, count) % radix;
  return reshape(cast(digits, DType::u8),
                 shape_with(numbers, numbers.rank() - 1, {extent_of(numbers, -1) * count}));
}

/// The numbers that each `count` digits on the last axis make. Missing digits are zeros.
inline Var numbers_of(Var digits, Index radix, Index count, DType dtype) {
  const Index last = digits.rank() - 1;
  const Var numbers = (extent_of(digits, last) + (count - 1)) / count;
  const Var whole = pad_axis(digits, last, 0, numbers * count - extent_of(digits, last));
  const Var groups = cast(reshape(whole, shape_with(digits, last, {numbers, count})), dtype);
  return sum(groups * place_values(digits.graph(), dtype, radix, count), {-1});
}

/// `size` codes below `radix` make one number, which is stored in `width` bits.
struct CodeGroups {
  explicit CodeGroups(Site& site) {
    constexpr Index largest_radix = 256;
    if (site.is_set("bits") == site.is_set("radix"))
      fail("either 'bits', or 'radix' and 'group_size', must be given");
    if (site.is_set("radix")) size = site.positive("group_size");
    radix = site.is_set("radix") ? site.integer("radix")
                                 : Index{1} << lesser<Index>(site.positive("bits"), 9);
    if (radix < 2 || radix > largest_radix) fail("a code must have from 2 to 256 values");
    Index values = 1;
    for (Index i = 0; i < size; ++i)
      if (__builtin_mul_overflow(values, radix, &values)) fail("a group has more than 63 bits");
    width = static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(values - 1)));
  }

  DType dtype() const { return width < 31 ? DType::i32 : DType::i64; }

  Index radix = 2;
  Index size = 1;
  Index width = 1;
};

inline Index word_bits(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32)
    fail("packed words must be uint8 or uint32, not ", name_of(dtype));
  return 8 * size_of(dtype);
}

inline Results import_pack(Site& site) {
  const CodeGroups groups(site);
  const DType to = site.dtype("output_type", DType::u8);
  const Var x = with_rank(site.input(), 1, max_rank, "the input");
  if (x.dtype() != DType::u8) fail("the codes must be uint8: ", operands_text({x}));
  const Index axis = site.axis(-1, x.rank());
  const Var numbers = numbers_of(move_axis(x, axis, -1), groups.radix, groups.size, groups.dtype());
  const Var words = numbers_of(digits_of(numbers, 2, groups.width), 2, word_bits(to), DType::i64);
  return move_axis(cast(words, to), -1, axis);
}

inline Results import_unpack(Site& site) {
  const CodeGroups groups(site);
  const Var x = with_rank(site.input(), 1, max_rank, "the input");
  const Index axis = site.axis(-1, x.rank());
  const Index bits = word_bits(x.dtype());
  const Var count = as_vector(as_int64(as_scalar(site.sizing_input(1))));
  const Var used = (count + (groups.size - 1)) / groups.size * groups.width;
  const Var is_misfit = (used + (bits - 1)) / bits != extent_of(x, axis);
  const Var words = site.checked(move_axis(x, axis, -1), is_misfit | (count < 0),
                                 "'count' does not fit the number of words");
  const Var stream = slice_between(digits_of(words, 2, bits), -1, 0, used);
  const Var numbers = numbers_of(stream, 2, groups.width, groups.dtype());
  const Var codes =
      groups.size == 1 ? cast(numbers, DType::u8) : digits_of(numbers, groups.radix, groups.size);
  return move_axis(slice_between(codes, -1, 0, count), -1, axis);
}

/// The bytes of a GGUF tensor as [blocks, bytes of a block]. Every reading is [blocks, values].
struct GgufBlocks {
  Var all;

  Var bytes(Index first, Index count) const { return slice(all, 1, first, first + count); }
  Var signed_bytes(Index first, Index count) const { return cast(bytes(first, count), DType::i8); }

  /// A little-endian float.
  Var real(Index first, DType dtype = DType::f16) const {
    const Var bits = numbers_of(bytes(first, size_of(dtype)), 256, size_of(dtype), DType::i64);
    return widened(bit_cast(cast(bits, dtype == DType::f16 ? DType::u16 : DType::u32), dtype));
  }

  /// Each run of `run` bytes gives its lowest `bits` bits in turn, then the next, and so on.
  Var planes(Index first, Index count, Index bits, Index run) const {
    const Var runs = reshape(bytes(first, count), {all.extent(0), count / run, 1, run});
    Ints shifts;
    for (Index shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
    const Var column = internals(all.graph()).literal_from_words(DType::u8, {8 / bits, 1}, shifts);
    return reshape(shift_right(runs, column) & ((1 << bits) - 1),
                   {all.extent(0), count * 8 / bits});
  }
};

/// Repeats each column of `parameters` over its share of the columns of `codes`.
inline Var over_codes(Var parameters, Var codes) {
  const Ints shape{codes.extent(0), parameters.extent(1), codes.extent(1) / parameters.extent(1)};
  return reshape(expand(unsqueeze(parameters, {2}), shape), codes.shape());
}

inline Var looked_up(Span<float> table, Var codes) {
  return gather(make_literal(codes.graph(), Array::of<float>({table.size()}, table)),
                cast(codes, DType::i32));
}

inline Var nonlinear_values(Var codes) {
  return looked_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                   codes);
}

inline Var five_bit_codes(const GgufBlocks& b, Index first) {
  return widened(b.planes(first + 4, 16, 4, 16) + b.planes(first, 4, 1, 1) * 16);
}

/// Q4_K and Q5_K have eight scales and eight minimums of six bits each. The last four of each take
/// their top two bits from the bytes of the first four.
inline Var with_six_bit_parameters(const GgufBlocks& b, Var codes) {
  const auto parameters = [&](Index which) {
    const Var early = b.bytes(4 + 4 * which, 4);
    const Var late = shift_right(b.bytes(12, 4), 4 * which) & 15;
    const Var whole = concat({early & 63, late + shift_right(early, 6) * 16}, 1);
    return over_codes(b.real(2 * which) * widened(whole), codes);
  };
  const Var scales = parameters(0);
  return scales * widened(codes) - parameters(1);
}

struct GgufFormat {
  std::string_view name;
  Index elements; ///< of a block
  Index bytes;
  Var (*decode)(const GgufBlocks&);
};

inline constexpr GgufFormat gguf_formats[] = {
    {"gguf:q4_0", 32, 18,
     [](const GgufBlocks& b) { return b.real(0) * (widened(b.planes(2, 16, 4, 16)) - 8); }},
    {"gguf:q4_1", 32, 20,
     [](const GgufBlocks& b) { return b.real(0) * widened(b.planes(4, 16, 4, 16)) + b.real(2); }},
    {"gguf:q5_0", 32, 22,
     [](const GgufBlocks& b) { return b.real(0) * (five_bit_codes(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24,
     [](const GgufBlocks& b) { return b.real(0) * five_bit_codes(b, 4) + b.real(2); }},
    {"gguf:q8_0", 32, 34,
     [](const GgufBlocks& b) { return b.real(0) * widened(b.signed_bytes(2, 32)); }},
    {"gguf:q8_1", 32, 36,
     [](const GgufBlocks& b) { return b.real(0) * widened(b.signed_bytes(4, 32)); }},
    {"gguf:q2_k", 256, 84,
     [](const GgufBlocks& b) {
       const Var codes = widened(b.planes(16, 64, 2, 32));
       const Var scales = b.real(80) * widened(b.bytes(0, 16) & 15);
       const Var minimums = b.real(82) * widened(shift_right(b.bytes(0, 16), 4));
       return over_codes(scales, codes) * codes - over_codes(minimums, codes);
     }},
    {"gguf:q3_k", 256, 110,
     [](const GgufBlocks& b) {
       const Var codes = widened(b.planes(32, 64, 2, 32) + b.planes(0, 32, 1, 32) * 4) - 4;
       const Var scales = widened(b.planes(96, 8, 4, 8) + b.planes(104, 4, 2, 4) * 16) - 32;
       return over_codes(b.real(108) * scales, codes) * codes;
     }},
    {"gguf:q4_k", 256, 144,
     [](const GgufBlocks& b) { return with_six_bit_parameters(b, b.planes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](const GgufBlocks& b) {
       return with_six_bit_parameters(b, b.planes(48, 128, 4, 32) + b.planes(16, 32, 1, 32) * 16);
     }},
    {"gguf:q6_k", 256, 210,
     [](const GgufBlocks& b) {
       const Var codes = widened(b.planes(0, 128, 4, 64) + b.planes(128, 64, 2, 32) * 16) - 32;
       return over_codes(b.real(208) * widened(b.signed_bytes(192, 16)), codes) * codes;
     }},
    {"gguf:q8_k", 256, 292,
     [](const GgufBlocks& b) { return b.real(0, DType::f32) * widened(b.signed_bytes(4, 256)); }},
    {"gguf:iq4_nl", 32, 18,
     [](const GgufBlocks& b) { return b.real(0) * nonlinear_values(b.planes(2, 16, 4, 16)); }},
    {"gguf:iq4_xs", 256, 136,
     [](const GgufBlocks& b) {
       const Var values = nonlinear_values(b.planes(8, 128, 4, 16));
       const Var scales = widened(b.planes(4, 4, 4, 1) + b.planes(2, 2, 2, 1) * 16) - 32;
       return over_codes(b.real(0) * scales, values) * values;
     }},
    {"gguf:mxfp4", 32, 17,
     [](const GgufBlocks& b) {
       // The table holds twice each 4-bit float, so the exponent's bias is one more than 127.
       const Var scale = pow(2.0, cast(b.bytes(0, 1), DType::f64) - 128);
       const Var values = looked_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
                                    b.planes(1, 16, 4, 16));
       return cast(scale * cast(values, DType::f64), DType::f32);
     }},
};

/// Null for a format that is not supported.
inline const GgufFormat* find_gguf_format(std::string_view name) {
  for (const GgufFormat& format : gguf_formats)
    if (format.name == name) return &format;
  return nullptr;
}

inline Results import_dequantize_packed(Site& site) {
  const std::string_view name = site.attribute("format", AttributeKind::s).s;
  const GgufFormat* const format = find_gguf_format(name);
  if (format == nullptr) fail(ErrorKind::unsupported, "the format '", name, "' is not supported");
  const Ints shape = site.integers("shape");
  if (shape.empty() || !is_valid_shape(shape) || shape.back() % format->elements != 0)
    fail("'shape' must end in a multiple of ", format->elements);
  const Var x = with_rank(site.input(), 1, "the input");
  const Index blocks = product(shape) / format->elements;
  if (x.dtype() != DType::u8 || !may_equal(x.extent(0), blocks * format->bytes))
    fail("the input is ", operands_text({x}), ", but needs ", blocks * format->bytes, " bytes");
  const Var values = format->decode({reshape(x, {blocks, format->bytes})});
  return cast(reshape(values, shape), site.dtype("output_dtype", DType::f32));
}

inline constexpr Entry packing_entries[] = {
    {"DequantizePacked", 29, "format output_dtype shape", import_dequantize_packed},
    {"Pack", 29, "axis bits group_size output_type radix", import_pack},
    {"Unpack", 29, "axis bits group_size radix", import_unpack},
};

} // namespace tenon::inline TENON_ABI::detail::importer
