// Typed values in LLVM IR. An operator on them writes its instruction.
#pragma once

#include <vector>

#include <tenon/core/dtype.hpp>
#include <tenon/core/vec.hpp>
#include <tenon/jit/llvm/handles.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// Where instructions go.
struct Cursor {
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;

  /// One lane is a scalar. Bools are single bits, and 16-bit floats are integers.
  LLVMTypeRef type_of(DType type, int lanes = 1) const {
    LLVMTypeRef lane = LLVMIntTypeInContext(
        context, type == DType::boolean ? 1 : 8 * static_cast<unsigned>(size_of(type)));
    if (type == DType::f32) lane = LLVMFloatTypeInContext(context);
    if (type == DType::f64) lane = LLVMDoubleTypeInContext(context);
    return vector_of(lane, lanes);
  }

  static LLVMTypeRef vector_of(LLVMTypeRef lane, int lanes) {
    return lanes == 1 ? lane : LLVMVectorType(lane, static_cast<unsigned>(lanes));
  }

  LLVMValueRef int32(Index number) const {
    return LLVMConstInt(type_of(DType::i32), static_cast<std::uint64_t>(number), 1);
  }

  /// `overloads` are the types that complete its name.
  LLVMValueRef intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads) const {
    const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
    if (id == 0) fail(ErrorKind::unsupported, "this LLVM has no ", name);
    return LLVMGetIntrinsicDeclaration(module, id, overloads.data(), overloads.size());
  }

  LLVMValueRef call(LLVMValueRef function, std::vector<LLVMValueRef> arguments) const {
    return LLVMBuildCall2(builder, LLVMGlobalGetValueType(function), function, arguments.data(),
                          static_cast<unsigned>(arguments.size()), "");
  }
};

struct Value {
  Cursor* at = nullptr;
  LLVMValueRef ref = nullptr;
  DType type = DType::i64;
  int lanes = 1;

  Value with(LLVMValueRef other) const { return {at, other, type, lanes}; }
  Value with(LLVMValueRef other, DType other_type) const { return {at, other, other_type, lanes}; }

  /// Whether it is one integer that is known now.
  bool is_known() const { return lanes == 1 && LLVMIsAConstantInt(ref) != nullptr; }
  Index known() const { return LLVMConstIntGetSExtValue(ref); }
  bool is(Index number) const { return is_known() && known() == number; }

  bool is_real() const { return type == DType::f32 || type == DType::f64; }
  bool is_signed() const { return is_integer(type) && !is_unsigned(type); }
};

/// The same bits as another type of that size.
inline Value reinterpreted(Value x, DType type) {
  return x.with(LLVMBuildBitCast(x.at->builder, x.ref, x.at->type_of(type, x.lanes), ""), type);
}

/// Lane `i` of the result is lane `sources[i]` of `a` followed by `b`.
inline Value shuffled(Value a, Value b, IntSpan sources) {
  std::vector<LLVMValueRef> mask;
  for (const Index source : sources) mask.push_back(a.at->int32(source));
  LLVMBuilderRef builder = a.at->builder;
  if (mask.size() == 1) return {a.at, LLVMBuildExtractElement(builder, a.ref, mask[0], ""), a.type};
  LLVMValueRef order = LLVMConstVector(mask.data(), static_cast<unsigned>(mask.size()));
  return {a.at, LLVMBuildShuffleVector(builder, a.ref, b.ref, order, ""), a.type,
          static_cast<int>(mask.size())};
}

inline Value lanes_of(Value x, Index first, Index count) {
  Ints sources;
  for (Index i = 0; i < count; ++i) sources.push_back(first + i);
  return count == x.lanes ? x : shuffled(x, x, sources);
}

/// `x` followed by zeros.
inline Value widened(Value x, int lanes) {
  if (x.lanes == lanes) return x;
  if (x.lanes == 1) {
    LLVMValueRef zeros = LLVMConstNull(x.at->type_of(x.type, lanes));
    return {x.at, LLVMBuildInsertElement(x.at->builder, zeros, x.ref, x.at->int32(0), ""), x.type,
            lanes};
  }
  Ints sources;
  for (Index i = 0; i < lanes; ++i) sources.push_back(lesser<Index>(i, x.lanes));
  return shuffled(x, x.with(LLVMConstNull(LLVMTypeOf(x.ref))), sources);
}

/// A scalar in every lane. A vector stays as it is.
inline Value splat(Value x, int lanes) {
  if (x.lanes == lanes) return x;
  const Value first = widened(x, lanes);
  return shuffled(first, first, Ints::filled(lanes, 0));
}

template <class Number> Value constant(Cursor& at, DType type, Number number, int lanes = 1) {
  Value scalar{&at, nullptr, type};
  if (scalar.is_real()) {
    scalar.ref = LLVMConstReal(at.type_of(type), static_cast<double>(number));
  } else {
    const auto bits = static_cast<std::uint64_t>(number) & (~0ULL >> (64 - 8 * size_of(type)));
    scalar.ref = LLVMConstInt(at.type_of(type), bits, 0);
  }
  return splat(scalar, lanes);
}

/// A constant of the type and width of `model`.
template <class Number> Value like(Value model, Number number) {
  return constant(*model.at, model.type, number, model.lanes);
}

/// Integers wrap. None of these folds an identity of floats, or lets LLVM regroup them.
inline Value binary(LLVMOpcode of_reals, LLVMOpcode of_signed, LLVMOpcode of_unsigned, Value a,
                    Value b) {
  const LLVMOpcode opcode = a.is_real() ? of_reals : a.is_signed() ? of_signed : of_unsigned;
  return a.with(LLVMBuildBinOp(a.at->builder, opcode, a.ref, b.ref, ""));
}

inline Value operator+(Value a, Value b) {
  return a.is(0) ? b : b.is(0) ? a : binary(LLVMFAdd, LLVMAdd, LLVMAdd, a, b);
}
inline Value operator-(Value a, Value b) {
  return b.is(0) ? a : binary(LLVMFSub, LLVMSub, LLVMSub, a, b);
}
inline Value operator*(Value a, Value b) {
  if (a.is(0) || b.is(1)) return a;
  return b.is(0) || a.is(1) ? b : binary(LLVMFMul, LLVMMul, LLVMMul, a, b);
}
/// An integer quotient must be defined.
inline Value operator/(Value a, Value b) { return binary(LLVMFDiv, LLVMSDiv, LLVMUDiv, a, b); }
inline Value operator%(Value a, Value b) { return binary(LLVMFRem, LLVMSRem, LLVMURem, a, b); }
inline Value operator&(Value a, Value b) { return binary(LLVMAnd, LLVMAnd, LLVMAnd, a, b); }
inline Value operator|(Value a, Value b) { return binary(LLVMOr, LLVMOr, LLVMOr, a, b); }
inline Value operator^(Value a, Value b) { return binary(LLVMXor, LLVMXor, LLVMXor, a, b); }
inline Value operator<<(Value a, Value b) { return binary(LLVMShl, LLVMShl, LLVMShl, a, b); }
inline Value operator>>(Value a, Value b) { return binary(LLVMAShr, LLVMAShr, LLVMLShr, a, b); }

inline Value operator+(Value a, Index b) { return a + like(a, b); }
inline Value operator-(Value a, Index b) { return a - like(a, b); }
inline Value operator*(Value a, Index b) { return a * like(a, b); }
inline Value operator&(Value a, Index b) { return a & like(a, b); }
inline Value operator|(Value a, Index b) { return a | like(a, b); }
inline Value operator<<(Value a, Index b) { return a << like(a, b); }
inline Value operator>>(Value a, Index b) { return a >> like(a, b); }

inline Value operator~(Value x) { return x.with(LLVMBuildNot(x.at->builder, x.ref, "")); }
inline Value operator-(Value x) {
  return x.with((x.is_real() ? LLVMBuildFNeg : LLVMBuildNeg)(x.at->builder, x.ref, ""));
}

inline Value compare(LLVMRealPredicate of_reals, LLVMIntPredicate of_signed,
                     LLVMIntPredicate of_unsigned, Value a, Value b) {
  LLVMBuilderRef builder = a.at->builder;
  return a.with(a.is_real() ? LLVMBuildFCmp(builder, of_reals, a.ref, b.ref, "")
                            : LLVMBuildICmp(builder, a.is_signed() ? of_signed : of_unsigned, a.ref,
                                            b.ref, ""),
                DType::boolean);
}

inline Value operator<(Value a, Value b) {
  return compare(LLVMRealOLT, LLVMIntSLT, LLVMIntULT, a, b);
}
inline Value operator<=(Value a, Value b) {
  return compare(LLVMRealOLE, LLVMIntSLE, LLVMIntULE, a, b);
}
inline Value equal(Value a, Value b) { return compare(LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ, a, b); }
/// True of NaN.
inline Value unequal(Value a, Value b) { return compare(LLVMRealUNE, LLVMIntNE, LLVMIntNE, a, b); }

inline Value select(Value condition, Value then, Value otherwise) {
  if (condition.is_known()) return condition.is(0) ? otherwise : then;
  return then.with(LLVMBuildSelect(then.at->builder, condition.ref, then.ref, otherwise.ref, ""));
}

/// If either is NaN, these give `a`.
inline Value smaller(Value a, Value b) { return select(b < a, b, a); }
inline Value larger(Value a, Value b) { return select(a < b, b, a); }

/// An intrinsic whose operands and result are of one type.
template <class... Others> Value apply_intrinsic(std::string_view name, Value x, Others... others) {
  return x.with(x.at->call(x.at->intrinsic(name, {LLVMTypeOf(x.ref)}), {x.ref, others.ref...}));
}

/// Fused where the processor can, as in the kernels.
inline Value multiply_add(Value a, Value b, Value c) {
  return apply_intrinsic("llvm.fmuladd", a, b, c);
}

/// LLVM's own conversion, between any types but 16-bit floats and to any but bool. A float must be
/// within the range of an integer type.
inline Value plainly_converted(Value x, DType type) {
  const Value to = x.with(nullptr, type);
  LLVMBuilderRef builder = x.at->builder;
  LLVMTypeRef target = x.at->type_of(type, x.lanes);
  if (!x.is_real() && !to.is_real())
    return to.with(LLVMBuildIntCast2(builder, x.ref, target, x.is_signed() ? 1 : 0, ""));
  if (x.is_real() && to.is_real()) return to.with(LLVMBuildFPCast(builder, x.ref, target, ""));
  const LLVMOpcode from_real = to.is_signed() ? LLVMFPToSI : LLVMFPToUI;
  const LLVMOpcode to_real = x.is_signed() ? LLVMSIToFP : LLVMUIToFP;
  return to.with(LLVMBuildCast(builder, x.is_real() ? from_real : to_real, x.ref, target, ""));
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
