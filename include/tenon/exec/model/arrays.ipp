#pragma once

#include <tenon/exec/model/arrays.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL void require_inputs(const PortTable& table, Span<Array> inputs) {
  if (inputs.size() > table.ports.size())
    fail(ErrorKind::bad_input, "the model has ", table.ports.size(), " inputs, but ", inputs.size(),
         " were given");
  for (Index i = 0; i < table.ports.size(); ++i) {
    const DType dtype = table.ports[i].dtype;
    if (i >= inputs.size() || !inputs[i].has_value())
      fail(ErrorKind::bad_input, "input '", table.name(i), "' (", describe(dtype, table.shape(i)),
           ") is missing");
    if (!has_type(inputs[i], dtype, table.shape(i)))
      fail(ErrorKind::bad_input, "input '", table.name(i), "' is ",
           describe(inputs[i].dtype(), inputs[i].shape()), ", but the model needs ",
           describe(dtype, table.shape(i)));
  }
}

TENON_DECL Vec<Array> in_order_of(const PortTable& table, const Weights& inputs) {
  Vec<Array> ordered = Vec<Array>::filled(table.ports.size(), {});
  for (const auto& [name, value] : inputs) {
    Index i = 0;
    while (i < ordered.size() && table.name(i) != name) ++i;
    if (i == ordered.size()) fail(ErrorKind::bad_input, "the model has no input '", name, "'");
    ordered[i] = value;
  }
  return ordered;
}

TENON_DECL Vec<Array> new_outputs(const PortTable& table, Span<Array> outputs, Span<Array> inputs) {
  bool will_do = outputs.size() == table.ports.size();
  for (Index i = 0; will_do && i < outputs.size(); ++i)
    will_do = may_write_over(outputs, i, table.ports[i].dtype, table.shape(i), inputs);
  Vec<Array> made;
  for (Index i = 0; !will_do && i < table.ports.size(); ++i)
    made.push_back(room_for_output(outputs, i, table.ports[i].dtype, table.shape(i), inputs));
  return made;
}

} // namespace tenon::inline TENON_ABI::detail
