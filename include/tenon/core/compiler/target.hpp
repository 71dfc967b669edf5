// Names for what a translation unit is compiled for, and the namespaces that keep those apart.
//
// A linker keeps one copy of each inline function. Without these namespaces, code that was built
// for a wide instruction set, or with -ffast-math, could stand in for code that was not.
#pragma once

#include <version>

#if defined(__AVX512F__)
#define TENON_TARGET_BASE avx512_
#define TENON_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define TENON_TARGET_BASE avx2_
#define TENON_VECTOR_BYTES 32
#elif defined(__AVX__)
#define TENON_TARGET_BASE avx_
#define TENON_VECTOR_BYTES 32
#elif defined(__SSE4_2__)
#define TENON_TARGET_BASE sse42_
#elif defined(__SSE4_1__)
#define TENON_TARGET_BASE sse41_
#elif defined(__SSSE3__)
#define TENON_TARGET_BASE ssse3_
#elif defined(__SSE3__)
#define TENON_TARGET_BASE sse3_
#elif defined(__SSE2__)
#define TENON_TARGET_BASE sse2_
#elif defined(__aarch64__)
#define TENON_TARGET_BASE neon_
#else
#error "Tenon needs x86 with SSE2 or later, or 64-bit ARM"
#endif

#ifndef TENON_VECTOR_BYTES
#define TENON_VECTOR_BYTES 16
#endif

// Each further switch that changes the code adds a letter.
#if defined(__FMA__)
#define TENON_TARGET_FMA f
#else
#define TENON_TARGET_FMA
#endif
#if defined(__F16C__) || defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
#define TENON_TARGET_HALF h
#else
#define TENON_TARGET_HALF
#endif
#if defined(__BMI2__) || defined(__ARM_FEATURE_ATOMICS)
#define TENON_TARGET_BMI b
#else
#define TENON_TARGET_BMI
#endif
#if defined(__AVX512BW__)
#define TENON_TARGET_BW w
#else
#define TENON_TARGET_BW
#endif
#if defined(__AVX512VL__)
#define TENON_TARGET_VL l
#else
#define TENON_TARGET_VL
#endif
#if defined(__AVX512DQ__)
#define TENON_TARGET_DQ q
#else
#define TENON_TARGET_DQ
#endif
#if defined(__AVX512VBMI__) || defined(__ARM_FEATURE_SVE)
#define TENON_TARGET_VBMI v
#else
#define TENON_TARGET_VBMI
#endif
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define TENON_TARGET_DOT d
#else
#define TENON_TARGET_DOT
#endif
#if defined(__SSE4A__)
#define TENON_TARGET_AMD a
#else
#define TENON_TARGET_AMD
#endif
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
#define TENON_TARGET_FAST m
#else
#define TENON_TARGET_FAST
#endif
#if __FINITE_MATH_ONLY__
#define TENON_TARGET_FINITE i
#else
#define TENON_TARGET_FINITE
#endif
#if !defined(__cpp_exceptions)
#define TENON_TARGET_ABORTS x
#else
#define TENON_TARGET_ABORTS
#endif

#define TENON_PASTE(a, b, c, d, e, f, g, h, i, j, k, l, m) a##b##c##d##e##f##g##h##i##j##k##l##m
#define TENON_EXPAND_AND_PASTE(...) TENON_PASTE(__VA_ARGS__)
#define TENON_TARGET                                                                               \
  TENON_EXPAND_AND_PASTE(TENON_TARGET_BASE, TENON_TARGET_FMA, TENON_TARGET_HALF, TENON_TARGET_BMI, \
                         TENON_TARGET_BW, TENON_TARGET_VL, TENON_TARGET_DQ, TENON_TARGET_VBMI,     \
                         TENON_TARGET_DOT, TENON_TARGET_AMD, TENON_TARGET_FAST,                    \
                         TENON_TARGET_FINITE, TENON_TARGET_ABORTS)

// All of Tenon is in `TENON_ABI`, and what depends on the instruction set is also in `TENON_ISA`.
// With the compiled library, a `Graph` or a `Session` is one type for every target. Header-only,
// each target has all of Tenon to itself.
#ifdef TENON_SEPARATE_COMPILATION
#define TENON_ABI compiled
#define TENON_ISA TENON_TARGET
#else
#define TENON_ABI TENON_TARGET
#define TENON_ISA isa
#endif

// The compiled library takes strings and containers, so it says which standard library it has.
#if defined(_LIBCPP_VERSION)
#define TENON_OWN_STANDARD_LIBRARY 1
#elif defined(_GLIBCXX_DEBUG)
#define TENON_OWN_STANDARD_LIBRARY 2
#elif !_GLIBCXX_USE_CXX11_ABI
#define TENON_OWN_STANDARD_LIBRARY 3
#else
#define TENON_OWN_STANDARD_LIBRARY 0
#endif
#if defined(TENON_STANDARD_LIBRARY) && TENON_STANDARD_LIBRARY != TENON_OWN_STANDARD_LIBRARY
#error                                                                                             \
    "tenon::compiled was built with another -stdlib, _GLIBCXX_DEBUG or _GLIBCXX_USE_CXX11_ABI. \
Build it with yours, through FetchContent or add_subdirectory, or link tenon::onnx instead."
#endif
