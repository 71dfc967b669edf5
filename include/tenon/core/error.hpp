// The one exception type, and the one way to raise it.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI {

/// A bad model, file or input. The message names the cause.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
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

/// Throws `Error`; without exceptions, prints the message and aborts. Not `constexpr`, so reaching
/// it during compilation is a compile error that quotes the call.
template <class... Parts> [[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
#ifdef __cpp_exceptions
  throw Error(join(parts...));
#else
  (void)std::fprintf(stderr, "tenon: %s\n", join(parts...).c_str());
  std::abort();
#endif
}

/// Runs `work`, and puts `context()` before the message of any `Error` that leaves it.
template <class Context, class Work>
decltype(auto) with_context([[maybe_unused]] const Context& context, const Work& work) {
#ifdef __cpp_exceptions
  try {
    return work();
  } catch (const Error& error) {
    fail(context(), ": ", error.what());
  }
#else
  return work();
#endif
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
