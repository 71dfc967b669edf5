// When code is compiled, where it is kept, and what happens when LLVM fails.
#include <filesystem>
#include <fstream>
#include <thread>

#include <support/paths.hpp>
#include <tenon/jit/compiler.hpp>

#include "support.hpp"

using namespace support;

namespace {

Graph row_norms() {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("rows"), g.symbol("columns")});
  g.output("y", sum(tanh(x) * x / cast(detail::extent_of(x, 1), DType::f32), {1}));
  return g;
}

Array rows(Index count, Index columns = 21) {
  return random_array(DType::f32, {count, columns}, 1);
}

Session session_on(const Jit& jit) {
  return Session(row_norms(), {.backend = Backend::jit, .jit = jit});
}

JitStatistics run_once(const JitOptions& options) {
  const Jit jit(options);
  check_session(session_on(jit), {rows(3)});
  return jit.statistics();
}

} // namespace

TEST_CASE("a new length compiles nothing, and nor does another session") {
  const Jit jit;
  const Session session = session_on(jit);
  for (const Index length : {5, 6, 63, 2500})
    CHECK(count_steps(check_session(session, {rows(length % 9 + 2, length)}), "jit") == 1);
  check_session(session_on(jit), {rows(4)});
  CHECK(jit.statistics().compiled == 1);
  CHECK(jit.statistics().found_in_memory == 4);
}

TEST_CASE("a signature that stays hot is specialised, and gives the same bits") {
  const Jit jit({.runs_before_specializing = 20});
  const Session session = session_on(jit);
  const Array x = rows(7, 77);
  const Array first = session.run({x})[0];
  CHECK(jit.statistics().compiled == 1);
  std::atomic<int> mismatches = 0;
  const auto run_many = [&] {
    for (int i = 0; i < 40; ++i) mismatches += have_same_bits(session.run({x})[0], first) ? 0 : 1;
  };
  {
    const std::jthread other(run_many);
    run_many();
  }
  run_many();
  CHECK(mismatches == 0);
  CHECK(jit.statistics().compiled == 2);
}

TEST_CASE("the cache in memory is bounded, and code that leaves it goes on working") {
  const Jit jit({.max_cached_routines = 1});
  const Session first = session_on(jit);
  check_session(first, {rows(3)});
  check_session(session_on(jit), {rows(1)});
  check_session(session_on(jit), {rows(3)});
  CHECK(jit.statistics().compiled == 3);
  check_session(first, {rows(3)});
  CHECK_THROWS_WITH(Jit({.max_cached_routines = -1}), "max_cached_routines cannot be -1");
}

TEST_CASE("the cache on disk is shared, and a damaged entry is rebuilt") {
  const ScratchFolder folder;
  const JitOptions options{.cache_folder = folder.path("code")};
  CHECK(run_once(options).compiled == 1);
  CHECK(run_once(options).found_on_disk == 1);

  const std::string path = std::filesystem::directory_iterator(options.cache_folder)->path();
  const std::string whole = read_file(path);
  const auto flipped = [&](std::size_t position) {
    std::string bytes = whole;
    bytes[position] ^= 1;
    return bytes;
  };
  // The version comes first, and the machine code last.
  for (const std::string& damaged : {std::string(), whole.substr(0, whole.size() - 20), flipped(6),
                                     flipped(whole.size() - 900)}) {
    std::ofstream(path, std::ios::binary) << damaged;
    CHECK(run_once(options).compiled == 1);
    CHECK((read_file(path) == whole));
  }
}

TEST_CASE("the cache on disk is bounded, and keeps what was used last") {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  const std::string foreign = folder.write("notes.code", std::string(5000, 'x'));
  const std::string path = fs::path(foreign).parent_path();
  const std::string code(1000, 'c');
  const detail::jit::DiskCache cache(path, 3500);
  for (const char* key : {"a", "b", "c"}) cache.add(key, code);
  CHECK(cache.find("a") == code);
  cache.add("d", code);
  CHECK(cache.find("b").empty());
  for (const char* key : {"a", "c", "d"}) CHECK(cache.find(key) == code);

  // Each has a cache of its own, as processes do, and finds an entry whole or not at all.
  std::atomic<int> faults = 0;
  const auto churn = [&] {
    const detail::jit::DiskCache own(path, 3500);
    for (char key = 'a'; key <= 'z'; ++key) {
      own.add({key}, std::string(1000, key));
      const std::string found = own.find({static_cast<char>(key - 1)});
      faults += found.empty() || found == std::string(1000, static_cast<char>(key - 1)) ? 0 : 1;
    }
  };
  for (const char* key : {"a", "c", "d"}) cache.add(key, std::string(1000, *key));
  {
    const std::jthread other(churn);
    churn();
  }
  CHECK(faults == 0);
  CHECK(std::distance(fs::directory_iterator(path), fs::directory_iterator()) <= 4);
  CHECK(fs::exists(foreign));

  CHECK(run_once({.cache_folder = path, .max_folder_bytes = 0}).compiled == 1);
  CHECK(std::distance(fs::directory_iterator(path), fs::directory_iterator()) == 1);
  CHECK_THROWS_WITH(Jit({.max_folder_bytes = -1}), "max_folder_bytes cannot be -1");
}

TEST_CASE("code that cannot be linked is an error that says why") {
  using namespace detail::jit;
  CHECK_THROWS_AS(LoadedCode("no object file"), Error);
  Module module;
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(module.context()), nullptr, 0, 0);
  const Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder(
      LLVMCreateBuilderInContext(module.context()));
  LLVMValueRef routine = LLVMAddFunction(module.get(), entry_name, type);
  LLVMPositionBuilderAtEnd(builder.get(),
                           LLVMAppendBasicBlockInContext(module.context(), routine, ""));
  LLVMBuildCall2(builder.get(), type, LLVMAddFunction(module.get(), "tenon_absent", type), nullptr,
                 0, "");
  LLVMBuildRetVoid(builder.get());
  const std::string object = Machine(host_processor()).compile(module, false).object;
  CHECK_THROWS_WITH(LoadedCode{object}, doctest::Contains("tenon_absent"));
}

TEST_CASE("a cache that cannot be written is reported, and the run goes on") {
  const ScratchFolder folder;
  CHECK_THROWS_AS(Jit({.cache_folder = folder.write("file", "") + "/code"}), Error);
  std::string warning;
  const Jit jit({.cache_folder = folder.path("code"),
                 .on_warning = [&](std::string_view text) { warning = text; }});
  std::filesystem::remove(folder.path("code"));
  check_session(session_on(jit), {rows(3)});
  CHECK(warning.starts_with("generated code is not being kept"));
}

TEST_CASE("the IR and the assembly can be seen") {
  std::string listing;
  run_once({.on_listing = [&](std::string_view llvm_ir, std::string_view assembly) {
    CHECK(assembly.find("routine:") != std::string::npos);
    listing = llvm_ir;
  }});
  CHECK(listing.find(" x float> @llvm.fmuladd") != std::string::npos);
}

TEST_CASE("the back end decides whether the JIT is used") {
  CHECK_THROWS_WITH(Session(row_norms(), {.backend = Backend::jit}),
                    doctest::Contains("needs a Jit"));
  const Session kernels(row_norms(), {.backend = Backend::kernels, .jit = shared_jit()});
  CHECK(count_steps(check_session(kernels, {rows(3)}), "jit") == 0);
  const Session automatic(row_norms(), {.jit = shared_jit()});
  CHECK(count_steps(check_session(automatic, {rows(3)}), "jit") == 1);
  CHECK(count_steps(check_session(automatic, {rows(3000, 3)}), "jit") == 0);
}

TEST_CASE("where it is optional, only a session's first run waits for LLVM") {
  const Jit jit({.runs_before_specializing = 2});
  const Session session(row_norms(), {.jit = jit});
  session.run({rows(3)});
  const Index compiled = jit.statistics().compiled;
  CHECK(compiled > 0);
  for (const Index count : {1, 2, 3, 3, 3, 3000}) check_session(session, {rows(count)});
  CHECK(count_steps(check_session(session, {rows(2)}), "jit") == 1);
  CHECK(jit.statistics().compiled == compiled);
}

TEST_CASE("running out of memory or being cancelled while compiling is no cause to fall back") {
  for (const ErrorKind kind :
       {ErrorKind::unsupported, ErrorKind::out_of_memory, ErrorKind::cancelled}) {
    const Jit jit({.on_listing = [kind](std::string_view, std::string_view) {
      throw Error("stopped", kind);
    }});
    const auto run = [&] { return Session(row_norms(), {.jit = jit}).run({rows(3)}); };
    if (kind == ErrorKind::unsupported) CHECK_NOTHROW(run());
    else CHECK_THROWS_WITH(run(), doctest::Contains("stopped"));
    CHECK(jit.statistics().fallbacks == (kind == ErrorKind::unsupported ? 1 : 0));
  }
}

#ifdef __x86_64__

TEST_CASE("a failure of LLVM's is an error, or else a fall-back that is reported") {
  // LLVM would end the process: this processor has no 64-bit mode.
  std::string warning;
  const auto broken = std::make_shared<detail::jit::Compiler>(
      JitOptions{.on_warning = [&](std::string_view text) { warning = text; }},
      detail::jit::Processor{"i386", ""});
  CHECK_THROWS_WITH(Session(row_norms(), {.backend = Backend::jit, .jit = broken}).run({rows(3)}),
                    doctest::Contains("LLVM: 64-bit code"));
  CHECK(count_steps(check_session(Session(row_norms(), {.jit = broken}), {rows(3)}), "map") == 1);
  CHECK(broken->statistics().fallbacks == 1);
  CHECK(warning.find("LLVM: 64-bit code") != std::string::npos);
  CHECK(run_once({}).compiled == 1);
}

TEST_CASE("code for the oldest processor") {
  const auto plain =
      std::make_shared<detail::jit::Compiler>(JitOptions{}, detail::jit::Processor{"x86-64", ""});
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("n")});
  g.output("y", floor(x * 9) + gelu(x));
  g.output("half", cast(x, DType::f16));
  const Profile profile = check_session(Session(g, {.backend = Backend::jit, .jit = plain}),
                                        {random_array(DType::f32, {23}, 1)});
  CHECK(count_steps(profile, "jit") == 1);
  CHECK(count_steps(profile, "map") == 1);
}

#endif
