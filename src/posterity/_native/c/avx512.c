#ifdef __x86_64__
#define SET avx512
#define TARGET "avx2,fma,avx512f,avx512dq"
#define WIDTH 16
#define X86(name) _mm512_##name##_ps
#include "all.h"
#endif
