// A C interface to an emitted model, so that it is compiled once and its callers need no Tenon.
#pragma once

#include <string>

#include <tenon/io/emit/spelling.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

class LibraryWriter {
public:
  LibraryWriter(const Graph& graph, const std::string& name) : name_(name), macro_(name) {
    for (char& letter : macro_)
      if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
    for (Index i = 0; i < graph.inputs().size(); ++i)
      add_port(true, i, graph[graph.inputs()[i]].name, graph[graph.inputs()[i]]);
    for (Index i = 0; i < graph.outputs().size(); ++i)
      add_port(false, i, graph.outputs()[i].name, graph[graph.outputs()[i].id]);
    counts_ = join("#define ", macro_, "_INPUT_COUNT ", graph.inputs().size(), "\n#define ", macro_,
                   "_OUTPUT_COUNT ", graph.outputs().size(), '\n');
  }

  std::string header() const {
    return join("/* Written by `tenon emit --library`. Tensors are dense and row-major. */\n"
                "#pragma once\n\n#include <stdbool.h>\n#include <stdint.h>\n\n",
                counts_, descriptions_, with_name(R"(
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Serves the calls of one thread at a time. */
typedef struct @_instance @_instance;

/* `weights` is the path of a safetensors file, or NULL for the model's own. A run uses `threads`
   threads, the caller's included. Returns NULL on failure. */
@_instance* @_create(const char* weights, int threads);
void @_destroy(@_instance* instance);

/* Allocates nothing and takes no lock. An output may also be an input. Returns 0 on success. */
int @_run(@_instance* instance)"),
                parameters_, with_name(R"();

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
        "#include \"", name_, ".h\"\n\n#include <cstdio>\n\n",
        "#include <tenon/core/thread_pool.hpp>\n\n#include \"", name_, ".hpp\"\n", with_name(R"(
struct @_instance {
  @_instance(const tenon::Weights& weights, int threads)
      : pool_(threads), model_(weights, threads == 1 ? nullptr : &pool_) {}

  tenon::ThreadPool pool_;
  ::@::Model model_;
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
)"));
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
    arguments_ +=
        join(arguments_.empty() ? "" : ",", "\n      tenon::view<", numbers(node.shape),
             ">(reinterpret_cast<", constness, cpp_type(node.dtype), "*>(", parameter, "))");
  }

  std::string name_;
  std::string macro_; ///< the name in capitals
  std::string counts_;
  std::string descriptions_;
  std::string parameters_;
  std::string arguments_;
};

} // namespace tenon::inline TENON_ABI::detail::emitting
