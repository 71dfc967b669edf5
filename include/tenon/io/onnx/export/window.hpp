// The attributes of convolutions and pools.
#pragma once

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/ops/conv.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline Fields window_fields(const Window& window, IntSpan pads) {
  return {ints_field("strides", window.strides), ints_field("pads", pads),
          ints_field("dilations", window.dilations)};
}

inline Fields conv_fields(const NodeExport& e, IntSpan pads) {
  Fields fields = window_fields(e.node.attributes.as<Window>(), pads);
  fields.push_back(int_field("group", e.node.attributes.as<ops::Conv>().groups));
  const IntSpan kernel = e.operand(1).shape.from(2);
  if (is_static(kernel)) fields.push_back(ints_field("kernel_shape", kernel));
  return fields;
}

} // namespace tenon::inline TENON_ABI::detail::exporting
