// Owning LLVM's objects, and turning its failures into errors.
#pragma once

#include <memory>
#include <string>
#include <tuple>

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

template <auto Dispose> struct Disposer {
  template <class Object> void operator()(Object* object) const { Dispose(object); }
};
template <class Reference, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Reference>, Disposer<Dispose>>;

/// The text of a message that LLVM allocated, which is freed.
inline std::string take_message(char* message) {
  const Owned<char*, LLVMDisposeMessage> owned(message);
  return message == nullptr ? "" : message;
}

inline std::string take_bytes(LLVMMemoryBufferRef buffer) {
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owned(buffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

/// The text of an error, which is consumed.
inline std::string take_error(LLVMErrorRef error) {
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  return message.get();
}

inline void check(LLVMErrorRef error) {
  if (error != nullptr) fail(ErrorKind::unsupported, "LLVM: ", take_error(error));
}

/// A module in a context of its own, so that nothing of it outlives it.
class Module {
public:
  Module()
      : context_(LLVMContextCreate()),
        module_(LLVMModuleCreateWithNameInContext("tenon", context_.get())) {
    LLVMContextSetDiagnosticHandler(context(), note_diagnostic, &error_);
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() = default;

  LLVMContextRef context() const { return context_.get(); }
  LLVMModuleRef get() const { return module_.get(); }

  void check_diagnostics() const {
    if (!error_.empty()) fail(ErrorKind::unsupported, "LLVM: ", error_);
  }

  /// Leaks it, after a `FatalError`.
  void abandon() {
    std::ignore = module_.release();
    std::ignore = context_.release();
  }

private:
  static void note_diagnostic(LLVMDiagnosticInfoRef diagnostic, void* error) {
    if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
      *static_cast<std::string*>(error) = take_message(LLVMGetDiagInfoDescription(diagnostic));
  }

  std::string error_;
  Owned<LLVMContextRef, LLVMContextDispose> context_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
