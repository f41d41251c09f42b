// The table network, forward and backward, a tile of rows at a time. With a row for each row of
// the tile, and W the weights of a dense layer:
//   U[0]    = tanh(look-ups), but for the direct lanes, which stay as they are
//   U[l+1]  = tanh(U[l] W[l] + bias[l])
//   outputs = levelled(U[last] W' + bias + the direct lanes of U[0])
// A row's units lie side by side, which suits look-ups. Only the outputs are transposed, so that
// the family can take a row in each lane.
#pragma once

INLINE void activate(float *units, Size direct, Size width, Size rows) {
    for (Size j = 0; j < width; j += WIDTH) {
        const Mask bent = lanes_from(direct, j);
        for (float *u = units + j; u < units + rows * width; u += 4 * width) {
            V x[4];
            EACH_OF_FOUR x[k] = AT(u + k * width);
            tanh_of_four(x);
            if (j < direct) EACH_OF_FOUR x[k] = where(bent, x[k], AT(u + k * width));
            EACH_OF_FOUR AT(u + k * width) = x[k];
        }
    }
}

// A bias is added to every row's sum, so its slope is the total of theirs.
INLINE void add_rows(float *by_bias, const float *pull, Size width) {
    for (Size j = 0; j < width; j += WIDTH) {
        V sum[8] = {{0}};
        for (Size r = 0; r < TILE; r += 8)
            UNROLLED for (int k = 0; k < 8; k++) sum[k] += AT(pull + (r + k) * width + j);
        UNROLLED for (int k = 0; k < 8; k++) AT(by_bias + j) += sum[k];
    }
}

// An output is a dot product along each row. Its terms are first gathered in one vector a row, with
// the output's own direct lane among them, and then WIDTH rows are totalled at once.
INLINE void set_outputs(const Network *n, Shard *s, Size width, Size rows) {
    const Model *m = n->model;
    for (Size o = 0; o < m->outputs; o++) {
        const float *w = n->weights + m->output_weights + o * width, ceiling = m->ceiling[o];
        const Size j = o / WIDTH * WIDTH;
        const V own_lane = one_if(lanes_from(o, j) & ~lanes_from(o + 1, j));
        for (Size first = 0; first < rows; first += WIDTH) {
            const float *units = s->units[m->layers] + first * width;
            const float *direct = s->units[0] + first * width + j;
            V terms[WIDTH];
            UNROLLED for (int r = 0; r < WIDTH; r++) terms[r] = AT(w) * AT(units + r * width);
            for (Size k = WIDTH; k < width; k += WIDTH) {
                UNROLLED for (int r = 0; r < WIDTH; r++) {
                    terms[r] += AT(w + k) * AT(units + r * width + k);
                }
            }
            if (o < m->direct) {
                UNROLLED for (int r = 0; r < WIDTH; r++) {
                    terms[r] += own_lane * AT(direct + r * width);
                }
            }
            V sum = totals(terms) + n->weights[m->output_bias + o];
            if (ceiling > 0) sum = levelled(sum, m->knee[o], ceiling).value;
            AT(s->outputs + o * TILE + first) = sum;
        }
    }
}

// Adds the slopes by the first outputs to those by the direct lanes.
INLINE void pull_direct_lanes(float *pull, const float *slopes, Size direct, Size width) {
    for (Size first = 0; first < direct; first += 4)
        for (Size r = 0; r < TILE; r += 4) {
            Quad q[4];
            UNROLLED for (int k = 0; k < 4; k++) {
                q[k] = first + k < direct ? QUAD(slopes + (first + k) * TILE + r) : (Quad){0};
            }
            transpose(q);
            UNROLLED for (int k = 0; k < 4; k++) QUAD(pull + (r + k) * width + first) += q[k];
        }
}

// `extra` (TILE, width) is added to the first layer's sums, unless it is null. Only the first
// `rows` rows are computed. A row is taken `vectors` at a time, and `blocked` at a time in
// products.
INLINE void forward_at(const Network *n, Shard *s, Size tile, const float *extra, Size rows,
                       Size width, int vectors, int blocked) {
    const Model *m = n->model;
    look_up(n, tile, s->units[0], vectors, width, rows);
    if (extra)
        for (Size i = 0; i < rows * width; i += WIDTH) AT(s->units[0] + i) += AT(extra + i);
    if (m->layers) {
        activate(s->units[0], m->direct, width, rows);
        for (Size l = 0; l < m->layers; l++) {
            const float *dense = n->weights + m->dense + l * (width + 1) * width;
            product(blocked, s->units[l + 1], (Strided){dense + width * width, 0, 1},
                    (Strided){s->units[l], width, 1}, dense, rows, width, width, PLAIN);
            activate(s->units[l + 1], 0, width, rows);
        }
    }
    set_outputs(n, s, width, rows);
}

// From the slopes by the outputs to the gradient by the weights. Where S = U W and P is the slope
// by S, the slope by W is U' P and the slope by U is P W'. Each layer's P takes the
// place of its units, once they have been used.
INLINE void backward_at(const Network *n, Shard *s, Size tile, Size width, int vectors,
                        int blocked) {
    (void)vectors;
    const Model *m = n->model;
    float *g = s->gradient, **units = s->units;
    for (Size o = 0; o < m->outputs + m->constants; o++) {
        const float ceiling = o < m->outputs ? m->ceiling[o] : 0;
        float *slopes = s->slopes + o * TILE;
        V sum = {0};
        for (Size r = 0; r < TILE; r += WIDTH) {
            // From the knee, y = x c / (c + x), whose slope is (c / (c + x))^2 = (1 - y / c)^2.
            if (ceiling > 0) {
                V past = at_least(AT(s->outputs + o * TILE + r) - m->knee[o], all(0));
                V shrink = 1 - past * (1 / ceiling);
                AT(slopes + r) *= shrink * shrink;
            }
            sum += AT(slopes + r);
        }
        g[m->output_bias + o] += total(sum);
    }
    if (m->layers) {
        float *by_output = g + m->output_weights;
        product(blocked, by_output, (Strided){by_output, width, 1}, (Strided){s->slopes, TILE, 1},
                units[m->layers], m->outputs, TILE, width, PLAIN);
        product(blocked, units[m->layers], ZEROS, (Strided){s->slopes, 1, TILE},
                n->weights + m->output_weights, TILE, m->outputs, width, (Ending){1, 0});
        for (Size l = m->layers - 1; l >= 0; l--) {
            float *dense = g + m->dense + l * (width + 1) * width;
            add_rows(dense + width * width, units[l + 1], width);
            product(blocked, dense, (Strided){dense, width, 1}, (Strided){units[l], 1, width},
                    units[l + 1], width, TILE, width, PLAIN);
            product(blocked, units[l], ZEROS, (Strided){units[l + 1], width, 1},
                    n->turned_dense + l * width * width, TILE, width, width,
                    (Ending){1, l ? 0 : m->direct});
        }
    } else {
        memset(units[0], 0, sizeof(float) * TILE * width);
    }
    pull_direct_lanes(units[0], s->slopes, m->direct, width);
    add_rows(g + m->first_bias, units[0], width);
    look_up_backward(n, tile, units[0], g, width);
}

// The two usual widths get their own copies of the code, in which every stride is a constant.
enum { WIDE_BLOCK = VECTORS < 2 ? 2 : VECTORS };
#define AT_WIDTH(function, ...)                                    \
    if (n->model->width == LANES)                                  \
        function(__VA_ARGS__, LANES, VECTORS, VECTORS);            \
    else if (n->model->width == 2 * LANES)                         \
        function(__VA_ARGS__, 2 * LANES, 2 * VECTORS, WIDE_BLOCK); \
    else                                                           \
        function(__VA_ARGS__, n->model->width, VECTORS, VECTORS)

NOINLINE void forward(const Network *n, Shard *s, Size tile, const float *extra) {
    AT_WIDTH(forward_at, n, s, tile, extra, TILE);
}

// Only the tile's first LANES rows, which is all that a prediction of one row needs.
NOINLINE void forward_few(const Network *n, Shard *s, Size tile, const float *extra) {
    AT_WIDTH(forward_at, n, s, tile, extra, LANES);
}

NOINLINE void backward(const Network *n, Shard *s, Size tile) { AT_WIDTH(backward_at, n, s, tile); }

static void run_shard(Network *n, Size index) {
    const Model *m = n->model;
    const Tiles *rows = n->rows;
    Shard *s = n->shards + index;
    memset(s->gradient - n->before, 0, sizeof(float) * n->length);
    for (Size o = m->outputs; o < m->outputs + m->constants; o++)
        for (Size i = o * TILE; i < (o + 1) * TILE; i += WIDTH)
            AT(s->outputs + i) = all(n->weights[m->output_bias + o]), AT(s->slopes + i) = all(0);
    const Size begin = n->first_tile + n->tile_count * index / n->shard_count;
    const Size end = n->first_tile + n->tile_count * (index + 1) / n->shard_count;
    memset(s->units[0] + TILE * m->width, 0, sizeof(float) * m->width);
    double sum = 0;
    for (Size number = begin; number < end; number++) {
        const Size tile = number % rows->tiles;
        forward(n, s, tile, NULL);
        sum += tile_log_likelihood(m, rows, tile * TILE, s->outputs, s->slopes);
        backward(n, s, tile);
    }
    s->log_likelihood = sum;
}
