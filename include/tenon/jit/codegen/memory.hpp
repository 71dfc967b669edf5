// Loading and storing vectors: whole or in part, contiguous or strided.
#pragma once

#include <tenon/jit/codegen/value.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// The first `count` lanes of a vector.
struct Part {
  int lanes = 1;
  Value count;

  bool is_whole() const { return count.is(lanes); }

  /// 0, 1, 2, ...
  Value numbers(DType type) const {
    std::vector<LLVMValueRef> each;
    each.reserve(static_cast<std::size_t>(lanes));
    for (int i = 0; i < lanes; ++i) each.push_back(constant(*count.at, type, i).ref);
    return {count.at,
            lanes == 1 ? each[0] : LLVMConstVector(each.data(), static_cast<unsigned>(lanes)), type,
            lanes};
  }

  Value mask() const {
    return numbers(DType::i32) < splat(plainly_converted(count, DType::i32), lanes);
  }
};

/// The address of elements. It is an `i8*` to versions of LLVM whose pointers have types.
struct Pointer {
  Cursor* at = nullptr;
  LLVMValueRef ref = nullptr;
  DType type = DType::u8;

  Pointer to(DType other) const { return {at, ref, other}; }
  /// A bool takes a byte.
  DType stored_type() const { return type == DType::boolean ? DType::u8 : type; }

  LLVMValueRef as_pointer_to(LLVMTypeRef pointee) const {
    return LLVMBuildBitCast(at->builder, ref, LLVMPointerType(pointee, 0), "");
  }

  /// The address of each lane, if `elements` is a vector.
  LLVMValueRef addresses(Value elements) const {
    LLVMTypeRef element = at->type_of(stored_type());
    return LLVMBuildGEP2(at->builder, element, as_pointer_to(element), &elements.ref, 1, "");
  }

  Pointer operator+(Value elements) const {
    if (elements.is(0)) return *this;
    return {at, Pointer{at, addresses(elements)}.as_pointer_to(at->type_of(DType::u8)), type};
  }
  Pointer operator+(Index elements) const { return *this + constant(*at, DType::i64, elements); }
};

inline Pointer pointer_at(Value address) {
  Cursor& at = *address.at;
  LLVMTypeRef bytes = LLVMPointerType(at.type_of(DType::u8), 0);
  return {&at, LLVMBuildIntToPtr(at.builder, address.ref, bytes, "")};
}

inline Value address_of(Pointer pointer) {
  Cursor& at = *pointer.at;
  return {&at, LLVMBuildPtrToInt(at.builder, pointer.ref, at.type_of(DType::i64), "")};
}

inline Value from_stored(Value stored, DType type) {
  return type == DType::boolean ? unequal(stored, like(stored, 0)) : stored;
}

inline Value load(Pointer from, int lanes = 1) {
  LLVMTypeRef type = from.at->type_of(from.stored_type(), lanes);
  LLVMValueRef loaded = LLVMBuildLoad2(from.at->builder, type, from.as_pointer_to(type), "");
  LLVMSetAlignment(loaded, 1);
  return from_stored({from.at, loaded, from.stored_type(), lanes}, from.type);
}

inline void store(Pointer to, Value value) {
  const Value stored = plainly_converted(value, to.stored_type());
  LLVMSetAlignment(
      LLVMBuildStore(to.at->builder, stored.ref, to.as_pointer_to(LLVMTypeOf(stored.ref))), 1);
}

/// The address, or addresses, that a masked access takes.
inline LLVMValueRef masked_place(Pointer first, Part part, Value stride) {
  if (stride.is(1)) return first.as_pointer_to(first.at->type_of(first.stored_type(), part.lanes));
  return first.addresses(part.numbers(DType::i64) * splat(stride, part.lanes));
}

/// Before LLVM 22 these take an alignment after the address, which is argument `place`.
inline LLVMValueRef call_masked(const Cursor& at, std::string_view name, LLVMTypeRef vector,
                                std::vector<LLVMValueRef> arguments, int place) {
  LLVMValueRef function = at.intrinsic(name, {vector, LLVMTypeOf(*(arguments.begin() + place))});
  if (LLVMCountParams(function) > arguments.size())
    arguments.insert(arguments.begin() + place + 1, at.int32(1));
  return at.call(function, std::move(arguments));
}

/// Touches only the lanes of `part`. Unless the stride is 0, the others are zero.
inline Value load(Pointer from, Part part, Value stride) {
  if (stride.is(0) || part.lanes == 1) return splat(load(from), part.lanes);
  // A known count needs no mask, and only unmasked stores are forwarded to the loads after them.
  if (stride.is(1) && part.count.is_known())
    return widened(load(from, static_cast<int>(part.count.known())), part.lanes);
  const Value zeros = constant(*from.at, from.stored_type(), 0, part.lanes);
  LLVMValueRef loaded = call_masked(
      *from.at, stride.is(1) ? "llvm.masked.load" : "llvm.masked.gather", LLVMTypeOf(zeros.ref),
      {masked_place(from, part, stride), part.mask().ref, zeros.ref}, 0);
  return from_stored(zeros.with(loaded), from.type);
}

inline void store(Pointer to, Value value, Part part, Value stride) {
  if (part.lanes == 1) return store(to, value);
  if (stride.is(1) && part.count.is_known())
    return store(to, lanes_of(value, 0, part.count.known()));
  const Value stored = plainly_converted(value, to.stored_type());
  call_masked(*to.at, stride.is(1) ? "llvm.masked.store" : "llvm.masked.scatter",
              LLVMTypeOf(stored.ref), {stored.ref, masked_place(to, part, stride), part.mask().ref},
              1);
}

/// `x` with its first lane in those outside `part`, so that they compute nothing that the data does
/// not. LLVM takes the quotient or remainder of two lanes that it knows to be zero for zero, and
/// drops the mask that was to remove their NaN. It knows that only of a constant count.
inline Value filled_from_data(Value x, Part part) {
  if (!part.count.is_known() || part.is_whole()) return x;
  Ints sources;
  for (Index i = 0; i < part.lanes; ++i) sources.push_back(i < part.count.known() ? i : 0);
  return shuffled(x, x, sources);
}

inline Value load(Pointer from, Part part) { return load(from, part, like(part.count, 1)); }
inline void store(Pointer to, Value value, Part part) {
  store(to, value, part, like(part.count, 1));
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
