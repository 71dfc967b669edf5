#pragma once

#include <tenon/core/weights.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Weights with_ties_listed(Weights weights) {
  std::map<std::string, std::string> owners; // by address, in a type of map that is there anyway
  for (const auto& [name, value] : weights) {
    if (value.size() == 0) continue;
    const std::string address = join(reinterpret_cast<std::uintptr_t>(value.data()));
    if (!owners.contains(address)) owners[address] = name;
    else weights.tied.insert({name, owners[address]});
  }
  return weights;
}

TENON_DECL Weights with_constants(Weights given, Span<std::string_view> names, Weights (*load)()) {
  Weights own;
  for (const std::string_view name : names) {
    if (given.contains(name)) continue;
    if (own.empty()) own = load();
    if (const auto found = own.find(name); found != own.end()) given.insert(*found);
  }
  return given;
}

TENON_DECL Array weight_as(DType dtype, const Array& given) {
  if (given.dtype() == dtype) return given.is_borrowed() ? given.clone() : given;
  Array widened = Array::uninitialized(dtype, given.shape());
  for (Index i = 0; i < given.size(); ++i) widened.set(i, given.get<float>(i));
  return widened;
}

} // namespace tenon::inline TENON_ABI::detail
