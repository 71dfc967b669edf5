// Attention on floats: softmax(scale * Q K' + mask) V, a block of queries at a time, so that the
// scores never leave the cache.
//
// Layout: Q, K and V have any strides. Scratch memory holds a block's scores as [query][key], and
// the head's packed keys and values. Loops: head, block of queries, and in it the first product,
// the rows' maxima, their exponentials, the second product and the division.
#pragma once

#include <tenon/kernels/gemm/gemm.hpp>
#include <tenon/kernels/rowwise/attention_spec.hpp>
#include <tenon/kernels/rowwise/softmax.hpp>
#include <tenon/simd/lane_functions.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct AttentionOperands {
  const float* query;
  const float* key;
  const float* value;
  const float* mask;
  float* out;
  const bool* keep = nullptr;
};

/// Whether so few queries meet so many keys, as in decoding, that fetching those takes the time.
constexpr bool streams_keys(const AttentionSpec& spec) {
  const AttentionHead& head = spec.head;
  return !spec.scoring.b_packed && head.queries <= sums_in_flight && head.keys >= sums_in_flight &&
         head.depth >= simd::lanes<float> && head.query.col == 1 && head.key.col == 1 &&
         head.value.col == 1;
}

/// The first product for such a head, as dot products. Meanwhile it fetches the keys further on,
/// and the values for the second product.
template <class T>
TENON_KERNEL void score_streamed_keys(const AttentionSpec& spec, const AttentionOperands& block,
                                      T* scores) {
  constexpr Index keys_ahead = 16; // of 256 bytes: twice what arrives during a miss
  const AttentionHead& head = spec.head;
  const auto prefetch = [](const T* rows, Index offset, Index count) TENON_INLINE_LAMBDA {
    for (Index i = 0; i < count; i += cache_line_bytes / Index{sizeof(T)})
      simd::prefetch_to_l2(simd::address_of(rows) +
                           static_cast<std::uintptr_t>(offset + i) * sizeof(T));
  };
  for (Index next = 0; next < head.keys; next += sums_in_flight) {
    const Index first = lesser(next, head.keys - sums_in_flight);
    for (Index key = first; key < first + sums_in_flight; ++key) {
      prefetch(block.key, (key + keys_ahead) * head.key.row, head.depth);
      prefetch(block.value, key * head.value.row, head.width);
    }
    for (Index row = 0; row < head.queries; ++row)
      dot_rows<sums_in_flight>(block.query + row * head.query.row, block.key + first * head.key.row,
                               head.key.row, head.depth,
                               scores + row * spec.scoring.out_row + first);
  }
}

template <class Holder> class AttentionWorker {
public:
  AttentionWorker(Holder holder, std::byte* scratch)
      : holder_(holder), scores_(reinterpret_cast<float*>(scratch)) {}

  void run(AttentionOperands head, IndexRange blocks, const Workers& workers) const {
    keep_stores();
    const AttentionSpec& spec = holder_.value;
    const float* const given_keys = head.key;
    if (spec.scoring.b_packed) {
      pack_gemm_weights(spec.scoring, head.key, scores_ + spec.packed_keys);
      pack_gemm_weights(spec.mixing, head.value, scores_ + spec.packed_values);
      head.key = scores_ + spec.packed_keys;
      head.value = scores_ + spec.packed_values;
    }
    for (Index number = blocks.first; number < blocks.last && !workers.is_cancelled(); ++number) {
      const Index first = number * spec.block;
      const Index rows = lesser(spec.block, spec.head.queries - first);
      const AttentionOperands block{head.query + first * spec.head.query.row,
                                    head.key,
                                    head.value,
                                    offset_if_present(head.mask, first * spec.head.mask_row),
                                    head.out + first * spec.head.out_row,
                                    offset_if_present(head.keep, first * spec.head.keep_row)};
      if (!run_block(block, rows)) run_block_as_defined(block, rows, given_keys);
    }
  }

private:
  /// Each stage goes through all the rows, so that the processor can overlap them. The division
  /// by the sums waits for the output, which is smaller than the scores. Scaling late and dividing
  /// late can both overflow, so this returns whether every output is finite.
  bool run_block(const AttentionOperands& block, Index rows) const {
    keep_stores();
    const AttentionSpec& spec = holder_.value;
    const Index pitch = spec.scoring.out_row;
    const bool is_prescaled = spec.head.is_masked || !(spec.head.scale > 0 && spec.head.scale <= 1);
    float largest[max_attention_block];
    float sums[max_attention_block] = {};
    score(block, rows);
    cap_scores(rows);
    for (Index r = 0; r < rows; ++r) {
      float* line = scores_ + r * pitch;
      if (is_prescaled) scale_and_mask(block, r, spec.head.scale);
      largest[r] =
          line_maximum<float>(spec.head.keys, [line](Index i, auto count) TENON_INLINE_LAMBDA {
            return load_simd<float, width>(line + i, count);
          });
    }
    for (Index r = 0; r < rows; ++r)
      sums[r] = sum_exponentials<true>(scores_ + r * pitch, scores_ + r * pitch, spec.head.keys,
                                       largest[r], is_prescaled ? 1 : spec.head.scale);
    multiply<&AttentionSpec::mixing>({scores_, block.value, block.out}, rows);
    simd::Raw<float> total{};
    for (Index r = 0; r < rows; ++r) {
      float* line = block.out + r * spec.head.out_row;
      simd::Raw<float> row_total{};
      change_line(line, line, spec.head.width,
                  [&, factor = 1 / sums[r]](auto lanes) TENON_INLINE_LAMBDA {
                    row_total += lanes * factor;
                    return lanes * factor;
                  });
      total += row_total;
    }
    return std::isfinite(simd::reduce_sum(simd::from_raw<float>(total)));
  }

  /// The weights are complete before they meet the values, and a product that overflowed before it
  /// was scaled is taken again.
  [[gnu::noinline]] void run_block_as_defined(const AttentionOperands& block, Index rows,
                                              const float* given_keys) const {
    keep_stores();
    const AttentionHead& head = holder_.value.head;
    multiply<&AttentionSpec::scoring>({block.query, block.key, scores_}, rows);
    cap_scores(rows);
    for (Index r = 0; r < rows; ++r) {
      float* line = scores_ + r * holder_.value.scoring.out_row;
      for (Index i = 0; i < head.keys; ++i)
        line[i] = std::isfinite(line[i]) || head.cap_slope != 0
                      ? line[i] * head.scale
                      : wide_score(block.query + r * head.query.row, given_keys + i * head.key.row);
      scale_and_mask(block, r, 1);
      softmax_line(line, line, head.keys, false);
      if (head.zeroes_nan_rows && std::isnan(line[0]))
        for (Index i = 0; i < head.keys; ++i) line[i] = 0;
    }
    multiply<&AttentionSpec::mixing>({scores_, block.value, block.out}, rows);
  }

  TENON_INLINE void score(const AttentionOperands& block, Index rows) const {
    if constexpr (!is_fixed<Holder>)
      if (streams_keys(holder_.value)) return score_streamed_keys(holder_.value, block, scores_);
    multiply<&AttentionSpec::scoring>({block.query, block.key, scores_}, rows);
  }

  TENON_INLINE void cap_scores([[maybe_unused]] Index rows) const {
    if constexpr (!is_fixed<Holder>) {
      const AttentionSpec& spec = holder_.value;
      const float slope = spec.head.cap_slope;
      for (Index r = 0; slope != 0 && r < rows; ++r) {
        float* const line = scores_ + r * spec.scoring.out_row;
        change_line(line, line, spec.head.keys, [slope](auto lanes) TENON_INLINE_LAMBDA {
          return simd::to_raw(simd::tanh(simd::from_raw<float>(lanes * slope)));
        });
      }
    }
  }

  float wide_score(const float* query, const float* key) const {
    keep_stores();
    const AttentionHead& head = holder_.value.head;
    double sum = 0;
    for (Index i = 0; i < head.depth && !std::isnan(sum); ++i)
      sum += double{query[i * head.query.col]} * key[i * head.key.col];
    return static_cast<float>(sum * head.scale);
  }

  /// A hidden score is selected away, since adding to it would keep a NaN or a huge value.
  TENON_INLINE void scale_and_mask(const AttentionOperands& block, Index row, float scale) const {
    using Floats = Simd<float, width>;
    const AttentionHead& head = holder_.value.head;
    float* const line = scores_ + row * holder_.value.scoring.out_row;
    const float* const mask = offset_if_present(block.mask, row * head.mask_row);
    const bool* const keep = offset_if_present(block.keep, row * head.keep_row);
    const bool hides_at_infinity = head.hides_at_infinity;
    for_each_vector<width>(head.keys, [&](Index i, auto count) TENON_INLINE_LAMBDA {
      Floats scores{load_simd<float, width>(line + i, count).lanes * scale};
      if (keep != nullptr)
        scores =
            compute<Function::where>(load_simd<bool, width>(keep + i, count), scores, Floats{});
      if (mask != nullptr) {
        const auto added = load_simd<float, width>(mask + i, count).lanes;
        scores.lanes += added;
        if (hides_at_infinity)
          scores.lanes = added < std::numeric_limits<float>::lowest() ? added : scores.lanes;
      }
      store_simd(line + i, scores, count);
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

  static constexpr int width = simd_width<float>;
  Holder holder_;
  float* scores_;
};

template <class Holder>
void attend(Holder holder, const AttentionOperands& operands, const Workers& workers) {
  keep_stores();
  const AttentionSpec& spec = holder.value;
  const Index total = spec.walk.count_tiles(false) * spec.blocks();
  const Index steps = total * (spec.scoring.steps() + spec.mixing.steps());
  const Index tasks = lesser(total, threads_worth(steps, workers.threads()));
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    keep_stores();
    const AttentionWorker<Holder> worker(holder, scratch);
    for_each_item(even_part(total, tasks, task), spec.blocks(), [&](Index head, IndexRange blocks) {
      keep_stores();
      const auto tile = locate_tile(holder, head);
      worker.run({operands.query + tile.offset[1], operands.key + tile.offset[2],
                  operands.value + tile.offset[3],
                  spec.head.is_masked ? operands.mask + tile.offset[4] : nullptr,
                  operands.out + tile.offset[0],
                  spec.head.has_keep ? operands.keep + tile.offset[5] : nullptr},
                 blocks, workers);
    });
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void attend(Given<AttentionSpec>, const AttentionOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
