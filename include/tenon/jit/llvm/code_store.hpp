// Where routines get their machine code: from a cache, or else from LLVM.
#pragma once

#include <chrono>
#include <optional>

#include <llvm-c/BitWriter.h>

#include <tenon/jit/jit.hpp>
#include <tenon/jit/llvm/code_cache.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// Generated code, with the sizes and addresses that it reads.
struct Routine {
  std::shared_ptr<const LoadedCode> code;
  Ints words;

  Index operator()(Frame& frame, Index begin = 0, Index end = 0, void* results = nullptr) const {
    return code->entry()(&frame, words.data(), begin, end, results);
  }
};

/// Several threads may use it at once.
class CodeStore {
public:
  CodeStore(const JitOptions& chosen, const Processor& target)
      : options(chosen), processor(target), machine_(target), memory_(chosen.max_cached_routines) {
    if (options.max_cached_routines < 0)
      fail(ErrorKind::bad_input, "max_cached_routines cannot be ", options.max_cached_routines);
    if (options.max_folder_bytes < 0)
      fail(ErrorKind::bad_input, "max_folder_bytes cannot be ", options.max_folder_bytes);
    if (options.cache_folder.empty()) return;
    disk_.emplace(options.cache_folder, options.max_folder_bytes);
    try {
      disk_->require_private();
    } catch (const Error& error) {
      rethrow_unless_recoverable(error);
      disk_.reset();
      warn("ignoring the cache of generated code: ", error);
    }
  }

  const JitOptions options;
  const Processor processor;

  /// `write(Module&)` fills in a module and returns the routine's words. Unless it `may_generate`,
  /// the routine has code only if that is in memory.
  template <class Write> Routine make(const Write& write, bool may_generate = true) {
    const std::lock_guard lock(mutex_);
    const auto start = std::chrono::steady_clock::now();
    Module module;
    Routine routine{nullptr, write(module)};
    routine.code = code_for(module, may_generate);
    statistics_.seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return routine;
  }

  void note_fallback(const Error& error) {
    const std::lock_guard lock(mutex_);
    ++statistics_.fallbacks;
    warn("going on without new generated code: ", error);
  }

  JitStatistics statistics() const {
    const std::lock_guard lock(mutex_);
    return statistics_;
  }

private:
  void warn(std::string_view consequence, const Error& error) const {
    if (options.on_warning) options.on_warning(join(consequence, error.what()));
  }

  std::shared_ptr<const LoadedCode> code_for(Module& module, bool may_generate) {
    std::string key =
        machine_.identity() + take_bytes(LLVMWriteBitcodeToMemoryBuffer(module.get()));
    if (auto found = memory_.find(key)) {
      ++statistics_.found_in_memory;
      return found;
    }
    if (!may_generate) return nullptr;
    std::shared_ptr<const LoadedCode> code = load_from_disk(key);
    if (code == nullptr) code = std::make_shared<const LoadedCode>(compile(module, key));
    memory_.add(std::move(key), code);
    return code;
  }

  /// Null if there is no entry, or one that cannot be linked.
  std::shared_ptr<const LoadedCode> load_from_disk(const std::string& key) {
    const std::string object = disk_ && !options.on_listing ? disk_->find(key) : "";
    if (object.empty()) return nullptr;
    try {
      auto code = std::make_shared<const LoadedCode>(object);
      ++statistics_.found_on_disk;
      return code;
    } catch (const Error& error) {
      rethrow_unless_recoverable(error);
      warn("rebuilding cached code: ", error);
      return nullptr;
    }
  }

  std::string compile(Module& module, const std::string& key) {
    Machine::Output output = machine_.compile(module, options.on_listing != nullptr);
    ++statistics_.compiled;
    if (options.on_listing) options.on_listing(output.llvm_ir, output.assembly);
    try {
      if (disk_) disk_->add(key, output.object);
    } catch (const Error& error) {
      rethrow_unless_recoverable(error);
      warn("generated code is not being kept: ", error);
    }
    return std::move(output.object);
  }

  Machine machine_;
  MemoryCache memory_;
  std::optional<DiskCache> disk_;
  JitStatistics statistics_;
  mutable std::mutex mutex_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
