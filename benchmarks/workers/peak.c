// Prints one core's peak in floating-point operations a second: independent fused multiply-adds.
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
#define WIDTH 16
#elif defined(__AVX__)
#define WIDTH 8
#else
#define WIDTH 4
#endif
typedef float V __attribute__((vector_size(4 * WIDTH)));
enum { SUMS = 12, ROUNDS = 20000000 };
volatile float seed = 0.5f;

int main(void) {
    double best = 0;
    for (int turn = 0; turn < 7; turn++) {
        V sums[SUMS], half = seed - (V){0};
        for (int i = 0; i < SUMS; i++) sums[i] = half + (float)i;
        clock_t start = clock();
        for (int round = 0; round < ROUNDS; round++)
#pragma GCC unroll 12
            for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * half + half;
        for (int i = 0; i < SUMS; i++) seed = 0.5f * sums[i][0];
        double rate = 2.0 * WIDTH * SUMS * ROUNDS * CLOCKS_PER_SEC / (double)(clock() - start);
        best = rate > best ? rate : best;
    }
    printf("%g\n", best);
}
