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

/// Text or a number in a message. Joining is one function, so that each call compiles to little.
class MessagePart {
public:
  template <class Part> TENON_INLINE MessagePart(const Part& part) {
    if constexpr (std::is_same_v<Part, char>) text_ = {&part, 1};
    else if constexpr (!std::is_arithmetic_v<Part>) text_ = part;
    else if constexpr (std::is_floating_point_v<Part>)
      *this = {Kind::real, static_cast<double>(part)};
    else if constexpr (std::is_signed_v<Part>)
      *this = {Kind::integer, static_cast<long long>(part)};
    else *this = {Kind::natural, static_cast<unsigned long long>(part)};
  }

  void append_to(std::string& message) const {
    if (kind_ == Kind::text) {
      message.append(text_.data(), text_.size());
      return;
    }
    char digits[longest_number];
    const int length =
        kind_ == Kind::real
            ? std::snprintf(digits, sizeof digits, "%f", __builtin_bit_cast(double, bits_))
        : kind_ == Kind::integer
            ? std::snprintf(digits, sizeof digits, "%lld", static_cast<long long>(bits_))
            : std::snprintf(digits, sizeof digits, "%llu", bits_);
    message.append(digits, static_cast<std::size_t>(length));
  }

private:
  enum class Kind : std::uint8_t { text, real, integer, natural };
  /// The greatest double has 309 digits, before a point and six more.
  static constexpr int longest_number = 320;

  template <class Number>
  TENON_INLINE MessagePart(Kind kind, Number number)
      : kind_(kind), bits_(__builtin_bit_cast(unsigned long long, number)) {}

  Kind kind_ = Kind::text;
  unsigned long long bits_ = 0;
  std::string_view text_;
};

[[gnu::noinline]] inline std::string join_parts(std::initializer_list<MessagePart> parts) {
  std::string text;
  for (const MessagePart& part : parts) part.append_to(text);
  return text;
}

/// Joins strings and numbers.
template <class... Parts> std::string join(const Parts&... parts) { return join_parts({parts...}); }

/// Throws `Error`; without exceptions, prints the message and aborts.
[[noreturn, gnu::cold, gnu::noinline]] inline void
raise_error([[maybe_unused]] ErrorKind kind, std::initializer_list<MessagePart> parts) {
#ifdef __cpp_exceptions
  throw Error(join_parts(parts), kind);
#else
  (void)std::fprintf(stderr, "tenon: %s\n", join_parts(parts).c_str());
  std::abort();
#endif
}

/// Raises an error of that kind. Not `constexpr`, so reaching it during compilation is a compile
/// error that quotes the call.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  raise_error(kind, {parts...});
}

/// The same for the commonest kind, a bad model.
template <class... Parts> [[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  raise_error(ErrorKind::bad_model, {parts...});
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
    raise_error(to, {error.what()});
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
