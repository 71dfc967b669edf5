// From LLVM IR to an object file, and from that to code that can be called.
#pragma once

#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include <tenon/jit/frame.hpp>
#include <tenon/jit/llvm/fatal_error.hpp>
#include <tenon/jit/llvm/handles.hpp>
#include <tenon/jit/llvm/processor.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

inline Processor host_processor() {
  return {take_message(LLVMGetHostCPUName()), take_message(LLVMGetHostCPUFeatures())};
}

/// One thread at a time may use it.
class Machine {
public:
  explicit Machine(Processor processor) : processor_(std::move(processor)) {
    static const bool is_missing =
        LLVMInitializeNativeTarget() != 0 || LLVMInitializeNativeAsmPrinter() != 0;
    if (is_missing)
      fail(ErrorKind::unsupported, "this LLVM cannot generate code for this processor");
  }

  /// All that the object file depends on, but for the module.
  std::string identity() const {
    return join("Tenon ", version, "\nLLVM " LLVM_VERSION_STRING "\n" LLVM_HOST_TRIPLE "\n",
                processor_.name, '\n', processor_.features, '\n');
  }

  struct Output {
    std::string object;
    std::string llvm_ir;
    std::string assembly;
  };

  /// Only a `listing` has more than the object file.
  Output compile(Module& module, bool listing) {
    Output output;
    const auto work = [&] {
      prepare(module.get());
      if (listing) {
        output.llvm_ir = take_message(LLVMPrintModuleToString(module.get()));
        // Emitting changes a module.
        const Owned<LLVMModuleRef, LLVMDisposeModule> copy(LLVMCloneModule(module.get()));
        output.assembly = emit(copy.get(), LLVMAssemblyFile);
      }
      output.object = emit(module.get(), LLVMObjectFile);
      module.check_diagnostics();
    };
    try {
      survive_fatal_errors(work);
      return output;
    } catch (const FatalError&) {
      module.abandon();
      std::ignore = machine_.release();
      throw;
    }
  }

private:
  void create_machine() {
    LLVMTargetRef target = nullptr;
    char* message = nullptr;
    if (LLVMGetTargetFromTriple(LLVM_HOST_TRIPLE, &target, &message) != 0)
      fail(ErrorKind::unsupported, "LLVM: ", take_message(message));
    machine_.reset(LLVMCreateTargetMachine(target, LLVM_HOST_TRIPLE, processor_.name.c_str(),
                                           processor_.features.c_str(), LLVMCodeGenLevelLess,
                                           LLVMRelocPIC, LLVMCodeModelSmall));
    if (machine_ == nullptr)
      fail(ErrorKind::unsupported, "LLVM has no code generator for ", processor_.name);
  }

  /// The IR is already vectorised and unrolled, so it needs only tidying.
  void prepare(LLVMModuleRef module) {
    if (machine_ == nullptr) create_machine();
    const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
        LLVMCreateTargetDataLayout(machine_.get()));
    LLVMSetTarget(module, LLVM_HOST_TRIPLE);
    LLVMSetModuleDataLayout(module, layout.get());

    char* message = nullptr;
    const bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message) != 0;
    const std::string fault = take_message(message);
    if (is_broken) fail(ErrorKind::unsupported, "LLVM refused the generated code: ", fault);

    const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
        LLVMCreatePassBuilderOptions());
    check(LLVMRunPasses(module, "function(mem2reg,early-cse,simplifycfg)", machine_.get(),
                        options.get()));
  }

  std::string emit(LLVMModuleRef module, LLVMCodeGenFileType type) const {
    char* message = nullptr;
    LLVMMemoryBufferRef buffer = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module, type, &message, &buffer) != 0)
      fail(ErrorKind::unsupported, "LLVM: ", take_message(message));
    return take_bytes(buffer);
  }

  Processor processor_;
  Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> machine_;
};

/// An object file, linked into this process for as long as this lives. Each has an ORC session of
/// its own, so that unloading leaves nothing behind.
class LoadedCode {
public:
  explicit LoadedCode(std::string_view object) {
    try {
      survive_fatal_errors([&] { link(object); });
    } catch (const FatalError&) {
      std::ignore = linker_.release();
      throw;
    }
  }

  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode() = default;

  Entry entry() const { return entry_; }

private:
  static void dispose(LLVMOrcLLJITRef linker) {
    if (LLVMErrorRef error = LLVMOrcDisposeLLJIT(linker)) LLVMConsumeError(error);
  }

  /// A failed lookup says only that it failed. The cause comes here, or else to standard error.
  static void note_cause(void* cause, LLVMErrorRef error) noexcept {
    *static_cast<std::string*>(cause) = take_error(error);
  }

  void link(std::string_view object) {
    LLVMOrcLLJITRef linker = nullptr;
    check(LLVMOrcCreateLLJIT(&linker, nullptr));
    linker_.reset(linker);
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(linker), note_cause,
                                            &cause_);
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(linker);
    // Older processors round through the C library.
    LLVMOrcDefinitionGeneratorRef process = nullptr;
    check(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
        &process, LLVMOrcLLJITGetGlobalPrefix(linker), nullptr, nullptr));
    LLVMOrcJITDylibAddGenerator(library, process);
    check(LLVMOrcLLJITAddObjectFile(
        linker, library,
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "tenon")));
    LLVMOrcExecutorAddress address = 0;
    if (LLVMErrorRef error = LLVMOrcLLJITLookup(linker, &address, entry_name))
      fail(ErrorKind::unsupported, "LLVM: ", take_error(error), cause_.empty() ? "" : ": ", cause_);
    entry_ = std::bit_cast<Entry>(address);
  }

  std::string cause_; ///< the linker may write it until it is disposed of
  Owned<LLVMOrcLLJITRef, dispose> linker_;
  Entry entry_ = nullptr;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
