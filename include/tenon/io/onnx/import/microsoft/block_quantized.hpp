// ONNX Runtime's operators on weights of a few bits, which have a scale for each block.
#pragma once

#include <tenon/io/onnx/import/microsoft/qlinear.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline constexpr Index byte_bits = 8;

inline Index packed_bits(Site& site) {
  const Index bits = site.integer("bits", int4_bits);
  if (bits != 2 && bits != int4_bits && bits != byte_bits)
    fail(ErrorKind::unsupported, "weights of ", bits, " bits are not supported");
  return bits;
}

/// The first `count` unsigned fields on the last axis, one to a byte.
inline Var unpacked_fields(Var bytes, Index bits, Index count) {
  if (bytes.dtype() != DType::u8) fail("packed values must be uint8: ", operands_text({bytes}));
  Var fields = bytes;
  if (bits == int4_bits) fields = unpack_int4(bytes, false);
  else if (bits != byte_bits) fields = shifted_fields(bytes, bits) & ((1 << bits) - 1);
  return fields.extent(-1) == count ? fields : slice(fields, -1, 0, count);
}

/// Unsigned weights without a zero point have it in the middle of their range.
inline Var middle_of_range(Site& site, Index bits) {
  return site.graph.scalar(DType::u8, 1 << (bits - 1));
}

/// The weights as real numbers [outputs, inputs], for the forms that `dequantize_matmul` lacks:
/// zero points that need not be whole, and input 4, which lists the block of each input.
inline Var irregular_weights(Site& site, Var whole, Var scale, Var zero_point, Index block) {
  const Var blocks = site.has(4) ? slice_between(site.input(4), 0, 0, extent_of(whole, 1))
                                 : range(extent_of(whole, 1)) / block;
  if (zero_point.rank() != 0) zero_point = gather(zero_point, blocks, 1);
  return scaled_back(whole, gather(scale, blocks, 1), zero_point);
}

inline Results import_matmul_nbits(Site& site) {
  constexpr Index int8_accuracy_level = 4;
  const Index inputs = site.positive("K");
  const Index outputs = site.positive("N");
  const Index block = site.positive("block_size");
  const Index bits = packed_bits(site);
  const bool may_quantize = site.integer("accuracy_level", 0) == int8_accuracy_level;
  if (site.flag("weight_prepacked"))
    fail(ErrorKind::unsupported, "weights that are packed for a GPU are not supported");
  if (block * bits % byte_bits != 0) fail("attribute 'block_size' cannot be ", block);
  const Var x = with_rank(site.input(), 1, max_rank, "the input");
  if (!may_equal(x.extent(-1), inputs))
    fail("the input is ", operands_text({x}), ", but 'K' is ", inputs);

  const Index blocks = block_count(inputs, block);
  const Index depth = blocks * block;
  const Var packed = reshape(site.input(1), {outputs, depth * bits / byte_bits});
  const Var scale = reshape(site.input(2), {outputs, blocks});
  Var zero_point =
      site.has(3) ? reshape(site.input(3), {outputs, -1}) : middle_of_range(site, bits);
  const bool is_whole = !is_floating(zero_point.dtype());
  if (site.has(3) && is_whole) zero_point = unpacked_fields(zero_point, bits, blocks);
  if (site.has(4) || !is_whole) {
    const Var whole = unpacked_fields(packed, bits, inputs);
    return plus_optional(site, linear(x, irregular_weights(site, whole, scale, zero_point, block)),
                         5);
  }
  // The last block is stored whole, so zeros meet the weights that fill it.
  const Var rows = pad_axis(x, x.rank() - 1, 0, depth - inputs);
  const Var weight = bits == int4_bits ? packed : unpacked_fields(packed, bits, depth);
  const Var y = dequantize_matmul(rows, weight, scale, zero_point,
                                  {.block = block,
                                   .bits = bits == int4_bits ? bits : byte_bits,
                                   .is_transposed = true,
                                   .may_quantize_input = may_quantize});
  return plus_optional(site, y, 5);
}

inline Results import_gather_block_quantized(Site& site) {
  constexpr Index usual_block = 128;
  const Index bits = packed_bits(site);
  Var table = with_rank(site.input(), 1, max_rank, "the data");
  const Var scale = with_rank(site.input(2), table.rank(), "the scales");
  Var zero_point = site.input_or(3, table.dtype(), 0);
  if (!site.value(0).has_four_bits) {
    const Index width = fixed_extent(table, -1, "the data's last extent") * byte_bits / bits;
    table = unpacked_fields(table, bits, width);
    zero_point = site.has(3) ? unpacked_fields(zero_point, bits,
                                               fixed_extent(scale, -1, "the scales' last extent"))
                             : middle_of_range(site, bits);
  }
  const Index block_axis = checked_axis(site.integer("quantize_axis", 1), table.rank());
  const Var real = add_quantization(ops::dequantize, table, scale, zero_point, block_axis,
                                    site.positive("block_size", usual_block));
  return gather(real, site.input(1), checked_axis(site.integer("gather_axis", 0), table.rank()));
}

/// What each code of bitsandbytes stands for, in its formats FP4 and NF4.
inline constexpr float bnb4_codes[2][16] = {
    {0.0F, 1.0F / 192, 2.0F / 3, 1.0F, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192,
     -2.0F / 3, -1.0F, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    {-1.0F, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F,
     0.0F, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F,
     1.0F}};

/// The blocks run through the flattened weight, and a byte's high half comes first.
inline Results import_matmul_bnb4(Site& site) {
  site.ignore("training_mode"); // It only says whether the weights may be packed ahead.
  const Index inputs = site.positive("K");
  const Index outputs = site.positive("N");
  const Index format = site.integer("quant_type");
  if (format != 0 && format != 1) fail("attribute 'quant_type' cannot be ", format);
  const Var x = site.input();
  const Var pairs = flipped(unpack_int4(unsqueeze(as_vector(site.input(1)), {1}), false), 1);
  const Var codes = cast(slice(as_vector(pairs), 0, 0, inputs * outputs), DType::i32);
  const Var meanings = make_literal(site.graph, Array::of<float>({16}, {bnb4_codes[format], 16}));
  const Var scale =
      spread_over(as_vector(site.input(2)), codes, {{0}, site.positive("block_size")});
  const Var weight = reshape(cast(gather(meanings, codes), x.dtype()) * scale, {outputs, inputs});
  return matmul(x, site.flag("transB", true) ? transpose(weight) : weight);
}

inline constexpr Entry block_quantized_entries[] = {
    {"com.microsoft.GatherBlockQuantized", 1, "bits block_size gather_axis quantize_axis",
     import_gather_block_quantized},
    {"com.microsoft.MatMulBnb4", 1, "K N block_size quant_type training_mode transB",
     import_matmul_bnb4},
    {"com.microsoft.MatMulNBits", 1, "K N accuracy_level bits block_size weight_prepacked",
     import_matmul_nbits},
};

} // namespace tenon::inline TENON_ABI::detail::importer
