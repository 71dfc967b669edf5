// Writes one function: its control flow, its variables, and its calls to the host.
#pragma once

#include <cstddef>

#include <tenon/jit/codegen/memory.hpp>
#include <tenon/jit/frame.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// What the functions of one routine share.
struct Unit {
  Module& module;
  int vector_bytes;
  bool has_fixed_sizes; ///< sizes are constants of the code rather than words
  Ints words = {};
};

/// A value that changes. It ends up in a register.
class Variable {
public:
  Variable(LLVMValueRef slot, Value first) : slot_(slot), model_(first) { set(first); }

  Value get() const {
    return model_.with(LLVMBuildLoad2(model_.at->builder, LLVMTypeOf(model_.ref), slot_, ""));
  }
  void set(Value value) const { LLVMBuildStore(model_.at->builder, value.ref, slot_); }

private:
  LLVMValueRef slot_;
  Value model_;
};

class Writer : public Cursor {
public:
  /// The function's type: an `Entry`, or an `ActivationPass`, which has neither frame nor words.
  enum class Signature : std::uint8_t { entry, activation_pass };
  Writer(Unit& shared, const char* name, Signature signature = Signature::entry)
      : Cursor{shared.module.context(), shared.module.get(),
               LLVMCreateBuilderInContext(shared.module.context())},
        unit(shared), owned_builder_(builder), has_words_(signature == Signature::entry) {
    LLVMTypeRef index = type_of(DType::i64);
    LLVMTypeRef pointer = LLVMPointerType(type_of(DType::u8), 0);
    LLVMTypeRef of_entry[] = {pointer, pointer, index, index, pointer};
    LLVMTypeRef of_pass[] = {pointer, index, index, index};
    function_ =
        LLVMAddFunction(module, name,
                        signature == Signature::entry
                            ? LLVMFunctionType(index, of_entry, 5, 0)
                            : LLVMFunctionType(LLVMVoidTypeInContext(context), of_pass, 4, 0));
    if (std::string_view(name) != entry_name) LLVMSetLinkage(function_, LLVMInternalLinkage);
    constexpr std::string_view no_unwinding = "nounwind";
    const unsigned kind = LLVMGetEnumAttributeKindForName(no_unwinding.data(), no_unwinding.size());
    LLVMAddAttributeAtIndex(function_, static_cast<LLVMAttributeIndex>(LLVMAttributeFunctionIndex),
                            LLVMCreateEnumAttribute(context, kind, 0));
    move_to(new_block("entry"));
    begin_step("start");
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() = default;

  Unit& unit;

  LLVMValueRef parameter(unsigned number) const { return LLVMGetParam(function_, number); }
  Pointer frame() { return {this, parameter(0)}; }
  Value begin() { return {this, parameter(2)}; }
  Value end() { return {this, parameter(3)}; }
  Pointer results() { return {this, parameter(4)}; }
  /// Where this function is, for another to use.
  Value address(Writer& user) const { return address_of({&user, function_}); }

  Value index(Index number) { return constant(*this, DType::i64, number); }
  Part whole(int lanes) { return {lanes, index(lanes)}; }

  /// Starts code whose words are read once, ahead of its loops.
  void begin_step(const char* name) {
    setup_ = LLVMGetInsertBlock(builder);
    jump_to(new_block(name));
  }

  /// Calls `write` ahead of the current step's loops.
  template <class Write> auto in_setup(const Write& write) { return at_end_of(setup_, write); }

  /// A number that is no part of the code, such as an address; unless the function has no words.
  Value word(Index number) {
    if (!has_words_) return index(number);
    unit.words.push_back(number);
    const Pointer words{this, parameter(1), DType::i64};
    return in_setup([&] { return load(words + (unit.words.size() - 1)); });
  }
  /// A number that may differ between the plans of one graph.
  Value size(Index number) { return unit.has_fixed_sizes ? index(number) : word(number); }
  /// The same, but 0 and 1 decide how code is written.
  Value stride(Index number) { return number == 0 || number == 1 ? index(number) : size(number); }

  Value frame_field(std::size_t offset) {
    return load((frame() + static_cast<Index>(offset)).to(DType::i64));
  }

  Variable variable(Value first) { return {allocate(LLVMTypeOf(first.ref)), first}; }

  Pointer stack_array(DType type, Index count) {
    LLVMValueRef slot = allocate(LLVMArrayType(type_of(type), static_cast<unsigned>(count)));
    return {this, Pointer{this, slot}.as_pointer_to(type_of(DType::u8)), type};
  }

  /// Calls a host function whose parameters and result are all of 64 bits.
  Value call_address(Value address, Span<Value> arguments) {
    std::vector<LLVMValueRef> values;
    for (const Value& argument : arguments) values.push_back(argument.ref);
    std::vector<LLVMTypeRef> types(values.size(), type_of(DType::i64));
    const auto count = static_cast<unsigned>(values.size());
    LLVMTypeRef type = LLVMFunctionType(type_of(DType::i64), types.data(), count, 0);
    return {this, LLVMBuildCall2(builder, type, pointer_at(address).as_pointer_to(type),
                                 values.data(), count, "")};
  }

  /// Calls the member of `Frame::Callbacks` at `offset`, and returns its outcome if it failed.
  void call_back(std::size_t offset, Span<Value> arguments) {
    const Pointer callbacks = pointer_at(frame_field(offsetof(Frame, callbacks)));
    Vec<Value> all{address_of(frame())};
    all.append(arguments);
    const Value outcome =
        call_address(load((callbacks + static_cast<Index>(offset)).to(DType::i64)), all);
    return_if(unequal(outcome, index(0)), outcome);
  }

  void finish(Value outcome) const { LLVMBuildRet(builder, outcome.ref); }
  void finish() const { LLVMBuildRetVoid(builder); }

  void return_if(Value condition, Value outcome) {
    if (condition.is(0)) return;
    LLVMBasicBlockRef failed = new_block("failed");
    LLVMBasicBlockRef next = new_block("next");
    mark_rare(LLVMBuildCondBr(builder, condition.ref, failed, next));
    move_to(failed);
    finish(outcome);
    move_to(next);
  }

  enum class Odds : std::uint8_t { even, rare };

  template <class Body> void when(Value condition, const Body& body, Odds odds = Odds::even) {
    if (condition.is(0)) return;
    if (condition.is_known()) return body();
    LLVMBasicBlockRef then = new_block("then");
    LLVMBasicBlockRef next = new_block("next");
    LLVMValueRef branch = LLVMBuildCondBr(builder, condition.ref, then, next);
    if (odds == Odds::rare) mark_rare(branch);
    move_to(then);
    body();
    jump_to(next);
  }

  /// Runs `body()` until it returns false.
  template <class Body> void do_while(const Body& body) {
    LLVMBasicBlockRef top = new_block("loop");
    jump_to(top);
    const Value goes_on = body();
    LLVMBasicBlockRef next = new_block("next");
    LLVMBuildCondBr(builder, goes_on.ref, top, next);
    move_to(next);
  }

  /// `for (i = first; i < last; i += step) body(i)`.
  template <class Body> void loop(Value first, Value last, Index step, const Body& body) {
    when(first < last, [&] {
      if (first.is_known() && last.is_known() && last.known() - first.known() <= step)
        return body(first);
      const Variable counter = variable(first);
      do_while([&] {
        const Value now = counter.get();
        body(now);
        const Value next = now + step;
        counter.set(next);
        return next < last;
      });
    });
  }
  template <class Body> void loop(Value count, const Body& body) { loop(index(0), count, 1, body); }

private:
  LLVMBasicBlockRef new_block(const char* name) const {
    return LLVMAppendBasicBlockInContext(context, function_, name);
  }
  void move_to(LLVMBasicBlockRef block) const { LLVMPositionBuilderAtEnd(builder, block); }
  void jump_to(LLVMBasicBlockRef block) const {
    LLVMBuildBr(builder, block);
    move_to(block);
  }

  template <class Write>
  std::invoke_result_t<Write> at_end_of(LLVMBasicBlockRef block, const Write& write) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(builder);
    LLVMValueRef last = LLVMGetBasicBlockTerminator(block);
    if (current == block) return write();
    LLVMPositionBuilderBefore(builder, last);
    const auto result = write();
    // A nested call was itself writing ahead of a terminator.
    if (LLVMValueRef own = LLVMGetBasicBlockTerminator(current))
      LLVMPositionBuilderBefore(builder, own);
    else move_to(current);
    return result;
  }

  LLVMValueRef allocate(LLVMTypeRef type) {
    return at_end_of(LLVMGetEntryBasicBlock(function_),
                     [&] { return LLVMBuildAlloca(builder, type, ""); });
  }

  void mark_rare(LLVMValueRef branch) const {
    constexpr std::string_view name = "branch_weights";
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(context, name.data(), name.size()),
                                 LLVMValueAsMetadata(int32(1)), LLVMValueAsMetadata(int32(2000))};
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(context, "prof", 4),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, weights, 3)));
  }

  Owned<LLVMBuilderRef, LLVMDisposeBuilder> owned_builder_;
  bool has_words_;
  LLVMValueRef function_ = nullptr;
  LLVMBasicBlockRef setup_ = nullptr;
};

/// Every cursor is a writer's.
inline Writer& writer_of(Value value) { return static_cast<Writer&>(*value.at); }

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
