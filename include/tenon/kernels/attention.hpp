// Attention on floats: softmax(scale * Q K' + mask) V, a block of queries at a time, so that the
// scores never leave the cache.
#pragma once

#include <tenon/kernels/gemm.hpp>
#include <tenon/kernels/softmax.hpp>

namespace tenon::inline TENON_ISA::detail {

struct MatrixStrides {
  Index row = 0;
  Index col = 0;
};

/// One head. No extent is zero, the output's columns are contiguous, and so are the mask's.
struct AttentionHead {
  Index queries = 0;
  Index keys = 0;
  Index depth = 0; ///< of a query or a key
  Index width = 0; ///< of a value
  MatrixStrides query;
  MatrixStrides key;
  MatrixStrides value;
  Index out_row = 0;
  Index mask_row = 0;
  bool is_masked = false;
  float scale = 1;
};

struct AttentionOperands {
  const float* query;
  const float* key;
  const float* value;
  const float* mask;
  float* out;
};

inline constexpr Index max_attention_block = 48;

/// The walk is over the heads. Its operands are the output, query, key, value and mask.
struct AttentionSpec {
  bool fits = false;
  Walk<5, max_line_axes> walk;
  AttentionHead head;
  Index block = 0; ///< queries at a time
  GemmSpec scoring;
  GemmSpec mixing;

  // Where each part of a worker's scratch starts, in floats. The scores come first.
  Index packed_keys = 0;
  Index packed_values = 0;
  Index for_products = 0;
  Index scratch_bytes = 0;

  constexpr Index blocks() const { return ceil_div(head.queries, block); }
};

constexpr AttentionSpec attention_spec(const AttentionHead& head, IntSpan batch,
                                       Span<IntSpan> batch_strides) {
  AttentionSpec spec;
  spec.head = head;
  spec.fits = arrange(spec.walk, batch, batch_strides, 0);
  // An odd number of cache lines spreads the rows of scores over the cache's sets.
  const Index pitch = (ceil_div(head.keys, 16) | 1) * 16;
  const Index most = pitch * max_attention_block * 4 <= l1_bytes ? max_attention_block : 24;
  spec.block = lesser(head.queries, most);
  const bool packs = head.queries > 3;
  spec.scoring = tuned({.m = spec.block,
                        .n = head.keys,
                        .k = head.depth,
                        .a_row = head.query.row,
                        .a_depth = head.query.col,
                        .b_depth = head.key.col,
                        .b_column = head.key.row,
                        .out_row = pitch,
                        .b_packed = packs},
                       DType::f32);
  spec.mixing = tuned({.m = spec.block,
                       .n = head.width,
                       .k = head.keys,
                       .a_row = pitch,
                       .a_depth = 1,
                       .b_depth = head.value.row,
                       .b_column = head.value.col,
                       .out_row = head.out_row,
                       .b_packed = packs},
                      DType::f32);
  spec.packed_keys = spec.block * pitch;
  spec.packed_values = spec.packed_keys + (packs ? round_up(spec.scoring.packed_size(), 16) : 0);
  spec.for_products = spec.packed_values + (packs ? round_up(spec.mixing.packed_size(), 16) : 0);
  spec.scratch_bytes =
      spec.for_products * 4 + greater_of(spec.scoring.scratch_bytes, spec.mixing.scratch_bytes);
  return spec;
}

template <class Holder> class AttentionWorker {
public:
  AttentionWorker(Holder holder, std::byte* scratch)
      : holder_(holder), scores_(reinterpret_cast<float*>(scratch)) {}

  void run(AttentionOperands head, IndexRange blocks) const {
    const AttentionSpec& spec = holder_.value;
    if (spec.scoring.b_packed) {
      pack_gemm_weights(spec.scoring, head.key, scores_ + spec.packed_keys);
      pack_gemm_weights(spec.mixing, head.value, scores_ + spec.packed_values);
      head.key = scores_ + spec.packed_keys;
      head.value = scores_ + spec.packed_values;
    }
    for (Index block = blocks.first; block < blocks.last; ++block) {
      const Index first = block * spec.block;
      run_block({head.query + first * spec.head.query.row, head.key, head.value,
                 offset_if_present(head.mask, first * spec.head.mask_row),
                 head.out + first * spec.head.out_row},
                lesser(spec.block, spec.head.queries - first));
    }
  }

private:
  /// Each stage goes through all the rows, so that the processor can overlap them. The division
  /// by the sums waits for the output, which is smaller than the scores.
  void run_block(const AttentionOperands& block, Index rows) const {
    const AttentionSpec& spec = holder_.value;
    const Index pitch = spec.scoring.out_row;
    const bool is_prescaled = spec.head.is_masked || !(spec.head.scale > 0);
    float largest[max_attention_block];
    float sums[max_attention_block];
    multiply<&AttentionSpec::scoring>({block.query, block.key, scores_}, rows);
    for (Index r = 0; r < rows; ++r) {
      float* line = scores_ + r * pitch;
      if (is_prescaled) prescale(line, offset_if_present(block.mask, r * spec.head.mask_row));
      largest[r] =
          line_maximum<float>(spec.head.keys, [line](Index i, auto count) TENON_INLINE_LAMBDA {
            return load_pack<float, width>(line + i, count);
          });
    }
    for (Index r = 0; r < rows; ++r)
      sums[r] = sum_exponentials<true>(scores_ + r * pitch, scores_ + r * pitch, spec.head.keys,
                                       largest[r], is_prescaled ? 1 : spec.head.scale);
    multiply<&AttentionSpec::mixing>({scores_, block.value, block.out}, rows);
    for (Index r = 0; r < rows; ++r) {
      float* line = block.out + r * spec.head.out_row;
      change_line(line, line, spec.head.width,
                  [factor = 1 / sums[r]](auto lanes)
                      TENON_INLINE_LAMBDA { return lanes * factor; });
    }
  }

  TENON_INLINE void prescale(float* line, const float* mask) const {
    const float scale = holder_.value.head.scale;
    for_each_pack<width>(holder_.value.head.keys, [&](Index i, auto count) TENON_INLINE_LAMBDA {
      auto scores = load_pack<float, width>(line + i, count).lanes * scale;
      if (mask != nullptr) scores += load_pack<float, width>(mask + i, count).lanes;
      store_pack(line + i, Pack<float, width>{scores}, count);
    });
  }

  template <GemmSpec AttentionSpec::* Product>
  TENON_INLINE void multiply(const ProductOperands<float>& operands, Index rows) const {
    const AttentionSpec& spec = holder_.value;
    const Workers alone{nullptr, reinterpret_cast<std::byte*>(scores_ + spec.for_products)};
    const auto product = part_of<Product>(holder_);
    if (spec.head.queries % spec.block == 0 || rows == spec.block)
      return gemm<float>(product, operands, alone);
    GemmSpec shorter = product.value;
    shorter.m = rows;
    gemm_blocked(shorter, tile_routines_of<float>(product), operands, alone);
  }

  static constexpr int width = pack_width<float>;
  Holder holder_;
  float* scores_;
};

template <class Holder>
void attend(Holder holder, const AttentionOperands& operands, const Workers& workers) {
  const AttentionSpec& spec = holder.value;
  const Index total = spec.walk.count_tiles(false) * spec.blocks();
  const Index steps = total * (spec.scoring.steps() + spec.mixing.steps());
  const Index tasks = lesser(total, threads_worth(steps, workers.threads()));
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    const AttentionWorker<Holder> worker(holder, scratch);
    for_each_item(even_part(total, tasks, task), spec.blocks(), [&](Index head, IndexRange blocks) {
      const auto tile = locate_tile(holder, head);
      worker.run({operands.query + tile.offset[1], operands.key + tile.offset[2],
                  operands.value + tile.offset[3],
                  spec.head.is_masked ? operands.mask + tile.offset[4] : nullptr,
                  operands.out + tile.offset[0]},
                 blocks);
    });
  });
}

#ifdef TENON_SEPARATE_COMPILATION
extern template void attend(Given<AttentionSpec>, const AttentionOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ISA::detail
