// The geometry that convolutions and pooling share. Tensors are [batch, channels, spatial...].
#pragma once

#include <initializer_list>

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {

/// One number for all spatial axes, or one for each. Padding may also give the amounts before each
/// axis followed by the amounts after. So `.pad = 1`, `.pad = {1, 1}` and `.pad = {1, 1, 1, 1}` are
/// the same for an image.
struct PerAxis {
  static constexpr int most_axes = 3;
  int values[2 * most_axes] = {};
  int count = 0;

  constexpr PerAxis() = default;
  constexpr PerAxis(int value) : values{value}, count(1) {}
  constexpr PerAxis(std::initializer_list<int> list) {
    if (list.size() > std::size(values))
      detail::fail(ErrorKind::unsupported, "a window has at most three spatial axes");
    for (const int value : list) values[count++] = value;
  }

  /// Repeated to `length` numbers if that is what was meant; otherwise as given, to be refused.
  constexpr Ints spread(Index axes, Index length) const {
    Ints list;
    const Index size = count > 0 && (count == 1 || count == axes) ? length : count;
    for (Index i = 0; i < size; ++i) list.push_back(values[i % count]);
    return list;
  }
};

namespace detail {

/// The attributes that every windowed operator has.
struct Window {
  IntSpan strides = {};
  IntSpan pads = {}; ///< before each axis, then after each
  IntSpan dilations = {};
  TENON_ATTRIBUTES(strides, pads, dilations)

  constexpr Index axes() const { return strides.size(); }
  constexpr Index pad_before(Index axis) const { return pads[axis]; }
  constexpr Index pad_after(Index axis) const { return pads[axes() + axis]; }
  constexpr bool is_padded() const {
    for (const Index amount : pads)
      if (amount != 0) return true;
    return false;
  }
  /// As `pad` takes them: with none for the batch and the channels.
  constexpr Ints pads_on_every_axis() const {
    return concatenated(concatenated({0, 0}, pads.first(axes())),
                        concatenated({0, 0}, pads.from(axes())));
  }

  /// The distance from a window's first tap to just past its last.
  constexpr Index reach(Index axis, Index taps) const { return (taps - 1) * dilations[axis] + 1; }
  /// The input position that a tap of the window at `output` reads; it may lie in the padding.
  constexpr Index source(Index axis, Index output, Index tap) const {
    return output * strides[axis] + tap * dilations[axis] - pads[axis];
  }
};

constexpr bool are_within(IntSpan values, Index lowest) {
  for (const Index value : values)
    if (value < lowest || value > Index{1} << 30) return false;
  return true;
}

constexpr bool require_window(Inference& in, const Window& window, IntSpan kernel,
                              Index lowest_pad = 0) {
  const Index axes = in[0].rank() - 2;
  for (const Index taps : kernel)
    if (!in.require(is_symbolic(taps) || are_within({taps}, 1), "window is empty or too large"))
      return false;
  return in.require(axes >= 1, "needs batch, channels and space") &&
         in.require(kernel.size() == axes && window.axes() == axes &&
                        window.dilations.size() == axes && window.pads.size() == 2 * axes,
                    "window and input ranks differ") &&
         in.require(are_within(window.strides, 1) && are_within(window.dilations, 1),
                    "bad stride or dilation") &&
         in.require(are_within(window.pads, lowest_pad), "padding is out of range");
}

/// Appends how many windows fit along each axis. With `rounds_up` a last, partial window counts
/// too, unless it would start in the padding.
constexpr bool append_window_counts(Inference& in, Ints& shape, const Window& window,
                                    IntSpan kernel, bool rounds_up) {
  for (Index axis = 0; axis < window.axes(); ++axis) {
    const Index extent = in[0].shape[2 + axis];
    const Index stride = window.strides[axis];
    const Index padding = window.pad_before(axis) + window.pad_after(axis);
    if (!is_static({extent, kernel[axis]})) {
      const bool keeps_size = stride == 1 && !is_symbolic(kernel[axis]) &&
                              window.reach(axis, kernel[axis]) == padding + 1;
      shape.push_back(keeps_size ? extent : unknown);
      continue;
    }
    const Index travel =
        extent + padding - window.reach(axis, kernel[axis]) + (rounds_up ? stride - 1 : 0);
    if (!in.require(travel >= 0, "window is larger than the input")) return false;
    const bool starts_in_padding =
        rounds_up && travel / stride * stride >= extent + window.pad_before(axis);
    shape.push_back(travel / stride + (starts_in_padding ? 0 : 1));
  }
  return true;
}

/// The flat spatial position that `tap` of the window at `output` reads, or -1 in the padding.
/// `output` counts [batch, channels, spatial...].
inline Index tap_source(const Window& window, IntSpan space, const Position& output,
                        const Position& tap) {
  Index flat = 0;
  for (Index axis = 0; axis < space.size(); ++axis) {
    const Index source = window.source(axis, output[2 + axis], tap[axis]);
    if (source < 0 || source >= space[axis]) return -1;
    flat = flat * space[axis] + source;
  }
  return flat;
}

/// Appends `.name = values` to a list of options, unless all the values are the usual one.
constexpr void spell_option(Text& options, std::string_view name, IntSpan values, Index usual) {
  bool is_uniform = true;
  for (const Index value : values) is_uniform = is_uniform && value == values[0];
  if (is_uniform && values[0] == usual) return;
  options += Text(options.view().empty() ? "." : ", .", name, " = ");
  if (is_uniform) options += values[0];
  else options += Text('{', comma_separated(values), '}');
}

constexpr void spell_window(Text& options, const Window& window, Index usual_stride) {
  spell_option(options, "stride", window.strides, usual_stride);
  spell_option(options, "pad", window.pads, 0);
  spell_option(options, "dilation", window.dilations, 1);
}

constexpr bool call_with_window(Spelling& out, const Text& options) {
  if (out.node.rank() - 2 > PerAxis::most_axes) return false;
  if (options.view().empty()) return out.call(out.node.op->name);
  return out.call(out.node.op->name, Text('{', options, '}'));
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
