// The module tenon._core, and its exceptions.
#include "interrupts.hpp"
#include "parts.hpp"

namespace binding {
namespace {

/// In the order of `ErrorKind`.
PyObject* exception_types[5];

void define_errors(nb::module_& module) {
  const auto define = [&](const char* name, const char* doc, nb::handle bases) {
    PyObject* const type = PyErr_NewExceptionWithDoc(tenon::detail::join("tenon.", name).c_str(),
                                                     doc, bases.ptr(), nullptr);
    if (type == nullptr) throw nb::python_error();
    module.attr(name) = nb::handle(type);
    return type;
  };
  const nb::handle base = define("Error", "Everything that Tenon raises.", PyExc_Exception);
  const auto kind = [&](tenon::ErrorKind which, const char* name, nb::handle like,
                        const char* doc) {
    exception_types[static_cast<int>(which)] = define(name, doc, nb::make_tuple(base, like));
  };
  using enum tenon::ErrorKind;
  kind(bad_model, "BadModel", PyExc_ValueError, "A model or its weights break the rules.");
  kind(bad_input, "BadInput", PyExc_ValueError, "Arguments do not fit, or a file is out of reach.");
  kind(unsupported, "Unsupported", PyExc_NotImplementedError, "It is valid, but Tenon lacks it.");
  kind(out_of_memory, "OutOfMemory", PyExc_MemoryError, "The memory limit would be passed.");
  kind(cancelled, "Cancelled", PyExc_RuntimeError, "The run's options stopped it.");

  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    const auto raise = [](tenon::ErrorKind which, std::string_view message) {
      // A message may quote a damaged file.
      const nb::object text = nb::steal(PyUnicode_DecodeUTF8(
          message.data(), static_cast<Py_ssize_t>(message.size()), "backslashreplace"));
      if (text.is_valid()) PyErr_SetObject(exception_types[static_cast<int>(which)], text.ptr());
    };
    try {
      std::rethrow_exception(thrown);
    } catch (const tenon::Error& error) {
      raise(error.kind(), error.what());
    } catch (const tool::UsageError& error) {
      raise(bad_input, error.what());
    }
  });
}

} // namespace
} // namespace binding

NB_MODULE(_core, module) { // NOLINT(performance-unnecessary-value-param)
  using namespace binding;
  InterruptWatch::main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  module.attr("__version__") = tenon::version;
  define_errors(module);
  define_graph(module);
  define_session(module);
  define_transformations(module);
}
