// What a session keeps for the sizes that it has met lately.
#pragma once

#include <list>

#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class T> struct CachedBySignature {
  Ints signature;
  T value;
};

/// The most recently used comes first.
template <class T> using SignatureCache = std::list<CachedBySignature<T>>;

/// The value for `signature`, from `make()` if it is new.
template <class T, class Make>
T cached(SignatureCache<T>& cache, Ints signature, int capacity, const Make& make) {
  for (auto entry = cache.begin(); entry != cache.end(); ++entry) {
    if (entry->signature != signature) continue;
    cache.splice(cache.begin(), cache, entry);
    return entry->value;
  }
  cache.push_front({std::move(signature), make()});
  if (std::ssize(cache) > capacity) cache.pop_back();
  return cache.front().value;
}

} // namespace tenon::inline TENON_ABI::detail
