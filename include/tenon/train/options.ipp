#pragma once

#include <tenon/rewrite/weight_roles.hpp>
#include <tenon/train/layers.hpp>
#include <tenon/train/options.hpp>

namespace tenon::inline TENON_ABI {

TENON_DECL std::vector<std::string> trainable_weights(const Graph& model) {
  Vec<bool> is_learned = detail::find_learned(model);
  for (const NodeId id : detail::updated_weights(model)) is_learned[id] = false;
  const Ints uses = detail::count_uses(model);
  std::vector<std::string> names;
  for (const NodeId id : model.params())
    if (is_learned[id] && uses[id] != 0) names.emplace_back(model[id].name);
  return names;
}

} // namespace tenon::inline TENON_ABI
