// The first layer. A row's sums are the bias, plus a row of the buffer for each category, plus a
// point between two neighbouring rows for each number:
//   sums = bias + sum_k w[level_k] + sum_k ((1 - share_k) w[left_k] + share_k w[left_k + 1]).
// That is linear in w, so each row that was read gets the slope by the sums, times its factor.
#pragma once

// All the rows of a tile go through a few columns before any goes through the next few, so that
// those columns' weights stay in the nearest cache. A bend reads two rows of weights.
enum { READS_A_PASS = 12, MOST_VECTORS = 2 * VECTORS };

typedef struct {
    Size levels, bends;
    const Place *level, *left;
    const float *share;
} Pass;

INLINE Size count_passes(const Tiles *rows) {
    Size reads = rows->levels + 2 * rows->bends;
    return reads ? (reads + READS_A_PASS - 1) / READS_A_PASS : 1;
}

INLINE Pass pass_of(const Tiles *rows, Size tile, Size number, Size passes) {
    Size level = rows->levels * number / passes, bend = rows->bends * number / passes;
    return (Pass){
        .levels = rows->levels * (number + 1) / passes - level,
        .bends = rows->bends * (number + 1) / passes - bend,
        .level = rows->level + (tile * rows->levels + level) * TILE,
        .left = rows->left + (tile * rows->bends + bend) * TILE,
        .share = rows->share + (tile * rows->bends + bend) * TILE,
    };
}

// Adds one pass to `vectors` of each row, for as many rows at once as make four vectors.
INLINE void gather(Pass p, int vectors, float *sums, Strided start, const float *w, Size width,
                   Size rows) {
    const int together = vectors < 4 ? 4 / vectors : 1;
    for (Size r = 0; r < rows; r += together) {
        V sum[8][MOST_VECTORS];
        UNROLLED for (int i = 0; i < together; i++) UNROLLED for (int v = 0; v < vectors; v++) {
            sum[i][v] = AT(start.at + (r + i) * start.row + v * WIDTH);
        }
        for (Size k = r; k < p.levels * TILE; k += TILE)
            UNROLLED for (int i = 0; i < together; i++) {
                const V *level = (const V *)(w + p.level[k + i]);
                UNROLLED for (int v = 0; v < vectors; v++) sum[i][v] += level[v];
            }
        for (Size k = r; k < p.bends * TILE; k += TILE)
            UNROLLED for (int i = 0; i < together; i++) {
                const V *knot = (const V *)(w + p.left[k + i]), *next = knot + width / WIDTH;
                const V right = all(p.share[k + i]), left = 1 - right;
                UNROLLED for (int v = 0; v < vectors; v++) sum[i][v] += left * knot[v];
                UNROLLED for (int v = 0; v < vectors; v++) sum[i][v] += right * next[v];
            }
        UNROLLED for (int i = 0; i < together; i++) UNROLLED for (int v = 0; v < vectors; v++) {
            AT(sums + (r + i) * width + v * WIDTH) = sum[i][v];
        }
    }
}

INLINE void look_up(const Network *n, Size tile, float *sums, int vectors, Size width, Size rows) {
    const Size passes = count_passes(n->rows);
    for (Size number = 0; number < passes; number++) {
        Pass pass = pass_of(n->rows, tile, number, passes);
        Strided start = {n->weights + n->model->first_bias, 0, 1};
        if (number) start = (Strided){sums, width, 1};
        for (Size j = 0; j < width; j += vectors * WIDTH)
            gather(pass, vectors, sums + j, moved(start, 0, j), n->weights + j, width, rows);
    }
}

// Writing is dearer than reading, so the rows that read one place are added up before it is
// written. `pull` holds the slopes by the sums, and a row of zeros.
INLINE void look_up_backward(const Network *n, Size tile, const float *pull, float *gradient,
                             Size width) {
    const Tiles *rows = n->rows;
    const Size vectors = width / WIDTH, *span = rows->reader_spans + 4 * tile;
    const LevelReaders *level = rows->level_readers + span[0], *end = rows->level_readers + span[1];
    for (; level < end; level++) {
        V *g = (V *)(gradient + level->place);
        const V *p[4];
        UNROLLED for (int i = 0; i < 4; i++) p[i] = (const V *)(pull + level->row[i] * width);
        _Pragma("GCC unroll 4") for (Size v = 0; v < vectors; v++) {
            g[v] += (p[0][v] + p[1][v]) + (p[2][v] + p[3][v]);
        }
    }
    const BendReaders *bend = rows->bend_readers + span[2], *last = rows->bend_readers + span[3];
    for (; bend < last; bend++) {
        V *knot = (V *)(gradient + bend->place), *next = knot + vectors, share[4];
        const V *p[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            p[i] = (const V *)(pull + bend->row[i] * width), share[i] = all(bend->share[i]);
        }
        _Pragma("GCC unroll 4") for (Size v = 0; v < vectors; v++) {
            V a = held(p[0][v]), b = held(p[1][v]), c = held(p[2][v]), d = held(p[3][v]);
            V right = share[0] * a + share[1] * b + share[2] * c + share[3] * d;
            knot[v] += (a + b) + (c + d) - right, next[v] += right;
        }
    }
}
