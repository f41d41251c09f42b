// Products and transposes of small matrices, in blocks that stay in registers.
#pragma once

enum { VECTORS = LANES / WIDTH };

// `count` is a multiple of LANES. Four sums hide the latency of an addition.
INLINE float dot(const float *a, const float *b, Size count) {
    V sums[4] = {{0}};
    Size i = 0;
    for (; i + 4 * WIDTH <= count; i += 4 * WIDTH) UNROLLED for (int k = 0; k < 4; k++) {
            sums[k] += AT(a + i + k * WIDTH) * AT(b + i + k * WIDTH);
        }
    for (; i < count; i += WIDTH) sums[0] += AT(a + i) * AT(b + i);
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// A matrix with any strides, so that a transpose costs nothing.
typedef struct {
    const float *at;
    Size row, column;
} Strided;

static const Strided ZEROS = {NULL, 0, 0};

INLINE Strided moved(Strided m, Size row, Size column) {
    return (Strided){m.at ? m.at + row * m.row + column * m.column : NULL, m.row, m.column};
}

// Marks which of WIDTH lanes, from lane `j`, lie at or after the lane `first`.
INLINE Mask lanes_from(Size first, Size j) {
    Mask lane;
    for (int i = 0; i < WIDTH; i++) lane[i] = i;
    return lane >= (int32_t)(first - j);
}

// With `through_tanh`, C holds tanh units in its lanes from `first_bent`, and is replaced by the
// product times their slopes, 1 - C^2. Doing that here spares a pass over memory.
typedef struct {
    int through_tanh;
    Size first_bent;
} Ending;

static const Ending PLAIN = {0, 0};

// C = start + A B, for a block of `rows` by `vectors`. Rows of B and of C are `stride` apart.
INLINE void block_product(int rows, int vectors, float *c, Strided start, Strided a, const float *b,
                          Size stride, Size depth, Ending ending, Size lane) {
    V sums[8][8];
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int v = 0; v < vectors; v++) {
        sums[i][v] = start.at ? AT(start.at + i * start.row + v * WIDTH) : all(0);
    }
    _Pragma("GCC unroll 1") for (Size k = 0; k < depth; k++) {
        UNROLLED for (int i = 0; i < rows; i++) {
            V factor = all(a.at[i * a.row + k * a.column]);
            UNROLLED for (int v = 0; v < vectors; v++) {
                sums[i][v] += factor * AT(b + k * stride + v * WIDTH);
            }
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int v = 0; v < vectors; v++) {
        V *own = (V *)(c + i * stride + v * WIDTH);
        if (ending.through_tanh) {
            V unit = *own;
            if (ending.first_bent)
                unit = (V)((Mask)unit & lanes_from(ending.first_bent, lane + v * WIDTH));
            sums[i][v] *= 1 - unit * unit;
        }
        *own = sums[i][v];
    }
}

// C (rows, width) = start + A (rows, depth) B (depth, width), `vectors` of a row at a time.
// A core needs eight independent sums to stay busy, and runs best with twelve, which with their
// operands fill AVX2's sixteen registers. Rows that are left over go in smaller blocks.
INLINE void product(int vectors, float *c, Strided start, Strided a, const float *b, Size rows,
                    Size depth, Size width, Ending ending) {
#define BLOCK(count)                                                                            \
    block_product(count, vectors, c + i * width + j, moved(start, i, j), moved(a, i, 0), b + j, \
                  width, depth, ending, j)
    const int together = 8 / vectors;
    for (Size j = 0; j < width; j += vectors * WIDTH) {
        Size i = 0;
        if (vectors == 2)
            for (; rows - i >= 10 || rows - i == 6; i += 6) BLOCK(6);
        for (; rows - i >= together; i += together) BLOCK(together);
        if (together > 4 && rows - i >= 4) BLOCK(4), i += 4;
        if (together > 2 && rows - i >= 2) BLOCK(2), i += 2;
        for (; i < rows; i++) BLOCK(1);
    }
#undef BLOCK
}

// One copy of the code for the products that are made once a gradient, not once a tile.
static void any_product(float *c, Strided start, Strided a, const float *b, Size rows, Size depth,
                        Size width) {
    product(VECTORS, c, start, a, b, rows, depth, width, PLAIN);
}

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));
#define QUAD(pointer) (*(Quad *)(pointer))

// Picks lanes by number from two vectors, laid end to end.
#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) \
    __builtin_shuffle(a, b, (int __attribute__((vector_size(sizeof(a))))){__VA_ARGS__})
#endif

#define EVERY_OTHER_4(i) i, i + 2, i + 4, i + 6
#define EVERY_OTHER_8(i) EVERY_OTHER_4(i), EVERY_OTHER_4(i + 8)
#define EVERY_OTHER_16(i) EVERY_OTHER_8(i), EVERY_OTHER_8(i + 16)
#define EVERY_OTHER JOIN(EVERY_OTHER, _, WIDTH)

// Lane i of the result is the total of x[i]. Each round adds neighbouring lanes, and packs the
// results of two vectors into one.
INLINE V totals(V x[WIDTH]) {
    UNROLLED for (int round = 1; round < 5; round++) {
        UNROLLED for (int i = 0; i < WIDTH >> round; i++) {
            V a = x[2 * i], b = x[2 * i + 1];
            x[i] = PICK(a, b, EVERY_OTHER(0)) + PICK(a, b, EVERY_OTHER(1));
        }
    }
    return x[0];
}

INLINE void transpose(Quad q[4]) {
    Quad a = PICK(q[0], q[1], 0, 4, 1, 5), b = PICK(q[2], q[3], 0, 4, 1, 5);
    Quad c = PICK(q[0], q[1], 2, 6, 3, 7), d = PICK(q[2], q[3], 2, 6, 3, 7);
    q[0] = PICK(a, b, 0, 1, 4, 5), q[1] = PICK(a, b, 2, 3, 6, 7);
    q[2] = PICK(c, d, 0, 1, 4, 5), q[3] = PICK(c, d, 2, 3, 6, 7);
}

// Writes the transpose of (rows, columns), both multiples of four.
INLINE void turn_matrix(float *to, Size to_stride, const float *from, Size from_stride, Size rows,
                        Size columns) {
    for (Size j = 0; j < columns; j += 4)
        for (Size i = 0; i < rows; i += 4) {
            Quad q[4];
            UNROLLED for (int k = 0; k < 4; k++) q[k] = QUAD(from + (i + k) * from_stride + j);
            transpose(q);
            UNROLLED for (int k = 0; k < 4; k++) QUAD(to + (j + k) * to_stride + i) = q[k];
        }
}
