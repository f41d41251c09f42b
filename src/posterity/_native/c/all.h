// The whole kernel. Define SET, WIDTH and, on x86, X86 and TARGET first.
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#ifdef X86
#include <immintrin.h>
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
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
#include "matrices.h"
#include "families.h"
#include "likelihood.h"
#include "scratch.h"
#include "weights.h"
#include "look_ups.h"
#include "network.h"
#include "crew.h"
#include "density.h"
#include "sampler.h"
#include "entries.h"
// clang-format on

#if defined(TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif
