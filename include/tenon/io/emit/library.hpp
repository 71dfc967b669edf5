// A C interface to an emitted model, so that it is compiled once and its callers need no Tenon.
#pragma once

#include <string>

#include <tenon/io/emit/spelling.hpp>
#include <tenon/ir/stream_layout.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

class LibraryWriter {
public:
  LibraryWriter(const Graph& graph, const std::string& name) : name_(name), macro_(name) {
    for (char& letter : macro_)
      if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
    const Index inputs = graph.inputs().size() - state_count(graph);
    const Index outputs = graph.outputs().size() - state_count(graph);
    for (Index i = 0; i < inputs; ++i)
      add_port(true, i, graph[graph.inputs()[i]].name, graph[graph.inputs()[i]]);
    for (Index i = 0; i < outputs; ++i)
      add_port(false, i, graph.outputs()[i].name, graph[graph.outputs()[i].id]);
    counts_ = join("#define ", macro_, "_INPUT_COUNT ", inputs, "\n#define ", macro_,
                   "_OUTPUT_COUNT ", outputs, '\n');
    const Index block = stream_layout(graph).block;
    if (block != 0 || state_count(graph) != 0) add_state();
    if (block != 0) add_stream(block);
  }

  std::string header() const {
    return join("/* Written by `tenon emit --library`. Tensors are dense and row-major. */\n"
                "#pragma once\n\n#include <stdbool.h>\n#include <stdint.h>\n\n",
                counts_, descriptions_, with_name(R"(
#ifdef __cplusplus
extern "C" {
#endif
/* Another shared library in the process may have a model of the same name. */
#if defined(TENON_DEFINES_@) && defined(__ELF__)
#pragma GCC visibility push(protected)
#else
#pragma GCC visibility push(default)
#endif

/* Serves the calls of one thread at a time. */
typedef struct @_instance @_instance;

/* `weights` is the path of a safetensors file, or NULL for the model's own. A run uses `threads`
   threads, the caller's included. Returns NULL on failure. */
@_instance* @_create(const char* weights, int threads);
void @_destroy(@_instance* instance);

/* Allocates nothing and takes no lock. An output may also be an input. Returns 0 on success. */
int @_run(@_instance* instance)"),
                parameters_, ");\n", declarations_, with_name(R"(
/* Why the last call that failed on this thread did so. */
const char* @_last_error(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
)"));
  }

  std::string source() const {
    return join(
        with_name(
            R"(// Written by `tenon emit --library`. Compile it with Tenon's headers on the include path:
//
//   g++ -std=c++20 -O2 -march=native -fconstexpr-ops-limit=68719476736 -c @.cpp
//
// With Clang, the limit is -fconstexpr-steps=2147483647.
)"),
        "#define TENON_DEFINES_", name_, "\n#include \"", name_,
        ".h\"\n\n#include <cstdio>\n#include <memory>\n\n",
        "#include <tenon/core/thread_pool.hpp>\n\n#include \"", name_, ".hpp\"\n", with_name(R"(
struct @_instance {
  @_instance(const tenon::Weights& weights, int threads)
      : pool_(std::make_shared<tenon::ThreadPool>(threads)),
        model_(weights, threads == 1 ? nullptr : pool_.get()) {}

  std::shared_ptr<tenon::ThreadPool> pool_;
  ::@::)"),
        class_, with_name(R"( model_;
};

static thread_local char @_error[4096];

static void @_note(const std::exception& error) {
  std::snprintf(@_error, sizeof @_error, "%s", error.what());
}

const char* @_last_error(void) { return @_error; }

@_instance* @_create(const char* weights, int threads) try {
  return new @_instance(weights ? tenon::load_weights(weights) : ::@::load_weights(), threads);
} catch (const std::exception& error) {
  @_note(error);
  return nullptr;
}

void @_destroy(@_instance* instance) { delete instance; }

int @_run(@_instance* instance)"),
        parameters_, ") try {\n  instance->model_(", arguments_, with_name(R"();
  return 0;
} catch (const std::exception& error) {
  @_note(error);
  return 1;
}
)"),
        definitions_);
  }

private:
  /// C has no 16-bit floats, so those are passed as their bits.
  static std::string c_type(DType dtype) {
    if (is_half_type(dtype)) return "uint16_t";
    const std::string name(cpp_type(dtype).view());
    return name.starts_with("std::") ? name.substr(std::string_view("std::").size()) : name;
  }

  std::string with_name(std::string_view pattern) const {
    std::string text;
    for (const char letter : pattern) text += letter == '@' ? name_ : std::string(1, letter);
    return text;
  }

  void add_state() {
    declarations_ += with_name(R"(
/* Makes the state that the instance keeps between runs what it was at first. */
void @_reset(@_instance* instance);

/* Another instance, with a copy of the state, that shares the packed weights and the threads.
   Returns NULL on failure. */
@_instance* @_copy(const @_instance* instance);
)");
    definitions_ += with_name(R"(
void @_reset(@_instance* instance) { instance->model_.reset_state(); }

@_instance* @_copy(const @_instance* instance) try {
  return new @_instance(*instance);
} catch (const std::exception& error) {
  @_note(error);
  return nullptr;
}
)");
  }

  void add_stream(Index block) {
    class_ = "Stream";
    counts_ += join("#define ", macro_, "_BLOCK ", block, '\n');
    const std::string process =
        with_name("int @_process(@_instance* instance, int64_t count") + parameters_;
    declarations_ += join(R"(
/* Takes the next `count` steps of the signal, however many. Each tensor has its usual shape, but
   for its number of steps. Allocates nothing and takes no lock. Returns 0 on success. */
)",
                          process, with_name(R"();

/* How many steps of that output the next such call gives for `count`, and how many of them all
   come before the signal's first. Both are -1 if there is no such output. */
int64_t @_output_steps(const @_instance* instance, int64_t count, int output);
int64_t @_delay(const @_instance* instance, int output);
)"));
    definitions_ +=
        join('\n', process, ") try {\n  instance->model_.process(count", pointers_, with_name(R"();
  return 0;
} catch (const std::exception& error) {
  @_note(error);
  return 1;
}

static bool @_has_output(int output) { return output >= 0 && output < ::@::Stream::output_count; }

int64_t @_output_steps(const @_instance* instance, int64_t count, int output) {
  return @_has_output(output) ? instance->model_.output_steps(count, output) : -1;
}

int64_t @_delay(const @_instance* instance, int output) {
  return @_has_output(output) ? instance->model_.delay(output) : -1;
}
)"));
  }

  void add_port(bool is_input, Index number, std::string_view name, const Node& node) {
    const std::string define = join("#define ", macro_, is_input ? "_INPUT_" : "_OUTPUT_", number);
    descriptions_ += join('\n', define, "_NAME ", string_literal(name), '\n');
    descriptions_ +=
        join(define, "_TYPE ", c_type(node.dtype), " /* ", name_of(node.dtype), " */\n");
    descriptions_ += join(define, "_RANK ", node.rank(), '\n');
    if (node.rank() > 0) descriptions_ += join(define, "_SHAPE {", numbers(node.shape), "}\n");
    descriptions_ += join(define, "_SIZE ", node.size(), '\n');

    const std::string parameter = join(is_input ? "input_" : "output_", number);
    const char* const constness = is_input ? "const " : "";
    parameters_ += join(",\n    ", constness, c_type(node.dtype), "* ", parameter);
    const std::string pointer =
        join("reinterpret_cast<", constness, cpp_type(node.dtype), "*>(", parameter, ')');
    pointers_ += join(",\n      ", pointer);
    arguments_ += join(arguments_.empty() ? "" : ",", "\n      tenon::view<", numbers(node.shape),
                       ">(", pointer, ')');
  }

  std::string name_;
  std::string macro_; ///< the name in capitals
  std::string counts_;
  std::string descriptions_;
  std::string parameters_;
  std::string arguments_;
  std::string pointers_;
  std::string class_ = "Model";
  std::string declarations_; ///< of the functions that only some models have
  std::string definitions_;
};

} // namespace tenon::inline TENON_ABI::detail::emitting
