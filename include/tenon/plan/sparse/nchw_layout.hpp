// The NCHW layout that sparse layers want, in which each channel's pixels are contiguous.
#pragma once

#include <tenon/kernels/sparse/spec.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A value seen as [images, channels, pixels].
class NchwLayout {
public:
  /// [images, channels, space...].
  static constexpr NchwLayout of_images(IntSpan shape) {
    return {shape, row_major(shape.size()), shape[0], shape[1]};
  }
  /// [rows..., channels], where the rows are the pixels of one image.
  static constexpr NchwLayout of_rows(IntSpan shape) {
    const Index last = shape.size() - 1;
    return {shape, concatenated({last}, iota(0, last)), 1, shape[last]};
  }

  Ints shape;
  Ints order;
  Index images = 0;
  Index channels = 0;

  constexpr Index pixels() const { return product(shape) / (images * channels); }

  constexpr bool fit(const Placed& value) const {
    Ints strides;
    return find_strides(value, strides) && (pixels() == 1 || strides[2] == 1);
  }

  /// Of a value that fits, or is absent.
  constexpr NchwSteps steps(const Placed& value) const {
    Ints strides;
    if (!value.has_value() || !find_strides(value, strides)) return {};
    return {strides[1], strides[0]};
  }

  /// A node's value in this layout. If that takes a copy, later steps read the copy too.
  constexpr Placed value(Planner& planner, NodeId id) const {
    Placed found = planner.value(id);
    if (!found.has_value() || fit(found)) return found;
    const Ints padded{images, channels, pitch(found.dtype, 0)};
    Placed copy = shaped(
        planner.derived(found, mix(hash_text("nchw"), order), found.dtype, padded, row_major(3)));
    planner.emit_copy(found, copy);
    planner.bind(id, copy);
    return copy;
  }

  /// Room for a node's value, with `spare` elements after each channel.
  constexpr Placed allocate(Planner& planner, NodeId id, Index spare = 0) const {
    if (spare == 0 && is_wanted_dense(planner, id)) return planner.allocate(id, order);
    const DType dtype = planner.graph[id].dtype;
    Placed room = shaped(planner.temporary(dtype, {images, channels, pitch(dtype, spare)}));
    planner.bind(id, room);
    return room;
  }

private:
  constexpr bool find_strides(const Placed& value, Ints& strides) const {
    return reshape_strides(permuted(shape, order), permuted(value.strides, order),
                           {images, channels, pixels()}, strides);
  }

  constexpr Index pitch(DType dtype, Index spare) const {
    const Index size = pixels() + spare;
    return size <= most_single_pixels ? size : channel_pitch(size, dtype);
  }

  /// Whether padding the channels would cost a copy later.
  constexpr bool is_wanted_dense(const Planner& planner, NodeId id) const {
    if (pixels() > 1 && order[0] != 0) return false;
    const NodeId user = planner.usage.last_user[id];
    return planner.usage.output[id] >= 0 || planner.graph[user].is(ops::concat) ||
           planner.graph[user].is(ops::reshape);
  }

  /// The part of padded channels that holds the value.
  constexpr Placed shaped(const Placed& padded) const {
    Ints strides;
    reshape_strides({images, channels, pixels()}, padded.strides, permuted(shape, order), strides);
    return {
        {0, shape, permuted(strides, inverse_permutation(order))}, padded.storage, padded.dtype};
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
