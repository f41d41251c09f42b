// The whole kernel. Define SET, WIDTH and, on x86, X86 and TARGET first.
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#ifdef X86
#include <immintrin.h>
#endif

#include "kernel.h"

#define PRAGMA_(text) _Pragma(#text)
#define PRAGMA(text) PRAGMA_(text)
#if defined(TARGET) && defined(__clang__)
PRAGMA(clang attribute push(__attribute__((target(TARGET))), apply_to = function))
#elif defined(TARGET)
PRAGMA(GCC target(TARGET))
#endif

// clang-format off
#include "vectors.h"
#include "families.h"
#include "likelihood.h"
#include "network.h"
#include "density.h"
#include "sampler.h"
// clang-format on

#if defined(TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif
