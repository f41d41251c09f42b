#ifdef __x86_64__
#define SET avx2
#define TARGET "avx2,fma"
#define WIDTH 8
#define X86(name) _mm256_##name##_ps
#include "all.h"
#endif
