// A plan as text.
#pragma once

#include <tenon/plan/plan.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Such as `arena+4096` or `input0`.
constexpr Text address_text(const Plan& plan, Address address) {
  constexpr std::string_view spaces[] = {"input", "output",    "param",    "literals",
                                         "arena", "constants", "temporary"};
  if (address.storage == no_storage) return "-";
  const Storage& storage = plan.storages[address.storage];
  if (storage.host_output >= 0)
    return {"borrowed", storage.host_output, '+', storage.position + address.offset};
  Text text = spaces[static_cast<int>(storage.space)];
  if (storage.space > Storage::Space::param) return {text, '+', storage.position + address.offset};
  text += storage.position;
  if (address.offset != 0) text += Text('+', address.offset);
  return text;
}

constexpr Text plan_text(const Plan& plan) {
  Text text(plan.steps.size(), " steps, ", plan.flops(), " FLOPs, ", plan.arena_bytes,
            " bytes of arena; ", plan.prologue.size(), " steps at load, ", plan.constant_bytes,
            " bytes of constants\n");
  for (const Step& step : plan.steps) {
    text += Text("  ", step.kernel_name, '(');
    for (Index i = 0; i < step.operands.size(); ++i)
      text += Text(i == step.reads ? ") -> "
                   : i == 0        ? ""
                                   : ", ",
                   address_text(plan, step.operands[i]));
    text += Text("  # ", step.op, step.node_name.view().empty() ? "" : " ", step.node_name);
    if (step.choice != KernelChoice{}) text += Text(" (", choice_text(step.choice), ')');
    text += '\n';
  }
  return text;
}

} // namespace tenon::inline TENON_ABI::detail
