// For any processor: SSE2 on x86-64, NEON on ARM.
#define SET baseline
#define WIDTH 4
#ifdef __x86_64__
#define X86(name) _mm_##name##_ps
#endif
#include "all.h"

__attribute__((visibility("default"))) int32_t version(void) { return VERSION; }

// 1 for the baseline alone, 2 with AVX2, 3 with AVX-512 too.
__attribute__((visibility("default"))) int32_t instruction_sets(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? 3 : 2;
#endif
    return 1;
}
