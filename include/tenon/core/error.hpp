// The one exception type, and the one way to raise it.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI {

/// What went wrong, for a caller that treats some failures differently from others.
enum class ErrorKind : std::uint8_t {
  bad_model,     ///< a graph, or a file of a model or its weights, breaks the rules
  bad_input,     ///< the arguments or data of one call do not fit, or a file cannot be reached
  unsupported,   ///< it is valid, but Tenon cannot do it
  out_of_memory, ///< it would pass `memory_limit()`, or the system refused
  cancelled,     ///< the caller's `RunLimits` stopped it
};

/// Everything that Tenon throws. The message names the cause.
///
///     try {
///       outputs = session.run(inputs);
///     } catch (const Error& error) {
///       if (error.kind() != ErrorKind::bad_input) throw;
///       std::cerr << error.what() << '\n';
///     }
class Error : public std::runtime_error {
public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::bad_model)
      : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

private:
  ErrorKind kind_;
};

namespace detail {

template <class Part> void append_part(std::string& text, const Part& part) {
  if constexpr (std::is_same_v<Part, char>) {
    text += part;
  } else if constexpr (std::is_arithmetic_v<Part>) {
    text += std::to_string(part);
  } else {
    text += std::string_view(part);
  }
}

/// Joins strings and numbers.
template <class... Parts> std::string join(const Parts&... parts) {
  std::string text;
  (append_part(text, parts), ...);
  return text;
}

/// Throws `Error`; without exceptions, prints the message and aborts.
[[noreturn, gnu::cold, gnu::noinline]] inline void raise_error([[maybe_unused]] ErrorKind kind,
                                                               const std::string& message) {
#ifdef __cpp_exceptions
  throw Error(message, kind);
#else
  (void)std::fprintf(stderr, "tenon: %s\n", message.c_str());
  std::abort();
#endif
}

/// Raises an error of that kind. Not `constexpr`, so reaching it during compilation is a compile
/// error that quotes the call.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  raise_error(kind, join(parts...));
}

/// The same for the commonest kind, a bad model.
template <class... Parts> [[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  raise_error(ErrorKind::bad_model, join(parts...));
}

/// Runs `work`, and puts `context()` before the message of any `Error` that leaves it. A failed
/// allocation becomes an `Error` too.
template <class Context, class Work>
decltype(auto) with_context([[maybe_unused]] const Context& context, const Work& work) {
#ifdef __cpp_exceptions
  try {
    return work();
  } catch (const Error& error) {
    fail(error.kind(), context(), ": ", error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::out_of_memory, context(), ": out of memory");
  }
#else
  return work();
#endif
}

/// Runs `work`, and raises its errors of kind `from` as `to`. A check seldom knows whose data it is
/// given: the shape rule that refuses a bad model also refuses a good one's bad input.
template <class Work>
decltype(auto) reclassifying([[maybe_unused]] ErrorKind from, [[maybe_unused]] ErrorKind to,
                             const Work& work) {
#ifdef __cpp_exceptions
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() != from) throw;
    raise_error(to, error.what());
  }
#else
  return work();
#endif
}

/// For work on the sizes or the data of one call.
template <class Work> decltype(auto) blaming_input(const Work& work) {
  return reclassifying(ErrorKind::bad_model, ErrorKind::bad_input, work);
}

/// For work on what a file of a model or its weights holds.
template <class Work> decltype(auto) blaming_model(const Work& work) {
  return reclassifying(ErrorKind::bad_input, ErrorKind::bad_model, work);
}

/// Whether the error says nothing of the work that it stopped, which might succeed another time.
/// Code that falls back on something else when work is refused must let these through.
inline bool is_interruption(const Error& error) {
  return error.kind() == ErrorKind::out_of_memory || error.kind() == ErrorKind::cancelled;
}

/// Runs `work`, and returns false if it is refused. An interruption is not caught.
template <class Work> bool is_accepted(const Work& work) {
#ifdef __cpp_exceptions
  try {
    work();
  } catch (const Error& error) {
    if (is_interruption(error)) throw;
    return false;
  }
#else
  work();
#endif
  return true;
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
