// Where generated code finds a plan's operands.
#pragma once

#include <tenon/jit/codegen/writer.hpp>
#include <tenon/plan/plan.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

struct Places {
  Span<Storage> storages;
  Span<std::byte*> fixed;

  /// Null for an absent operand.
  Pointer locate(Writer& writer, Address address, DType type) const {
    if (address.storage == no_storage) return {};
    return writer.in_setup([&] { return find(writer, address).to(type); });
  }

private:
  Pointer find(Writer& writer, Address address) const {
    const Storage& storage = storages[address.storage];
    const auto listed = [&](std::size_t field, Index number) {
      return pointer_at(load(pointer_at(writer.frame_field(field)).to(DType::i64) + number));
    };
    const auto boundary = [&](std::size_t field) {
      const Pointer start = listed(field, storage.position);
      return start + (address.offset == 0 ? writer.index(0) : writer.size(address.offset));
    };
    switch (storage.space) {
    case Storage::Space::input: return boundary(offsetof(Frame, inputs));
    case Storage::Space::output: return boundary(offsetof(Frame, outputs));
    case Storage::Space::arena: {
      // Always a word, so that a model's repeated layers share their code.
      const Value offset = writer.word(storage.position + address.offset);
      if (storage.host_output >= 0)
        return listed(offsetof(Frame, outputs), storage.host_output) + offset;
      return pointer_at(writer.frame_field(offsetof(Frame, arena))) + offset;
    }
    default:
      return pointer_at(
          writer.word(reinterpret_cast<Index>(fixed[address.storage]) + address.offset));
    }
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
