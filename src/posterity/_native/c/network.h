// The table network, forward and backward, a tile of rows at a time. A row's units lie side by
// side, which suits look-ups. Only the outputs are turned, for the family to take rows in lanes.
#pragma once

enum { VECTORS = LANES / WIDTH };

// Hands out scratch space, a cache line at a time. With no space, it only counts.
typedef struct {
    float *base;
    size_t used;
} Arena;

static float *take(Arena *arena, size_t floats) {
    float *start = arena->base ? arena->base + arena->used : NULL;
    arena->used += (floats + LANES - 1) / LANES * LANES;
    return start;
}

typedef struct {
    float *gradient;               // by the weights
    float *units[MOST_LAYERS + 1]; // (TILE, width) each
    float *pull, *next_pull;       // the slopes by two layers' sums
    float *by_row;                 // (TILE, padded outputs)
    float *outputs, *slopes;       // (outputs + constants, TILE)
    double log_likelihood;
} Shard;

typedef struct {
    const Model *model;
    const Rows *rows;
    int threads, padded_outputs;
    float *weights, *scales, *scale_slopes;
    float *turned_dense, *turned_output;
    Shard shards[MOST_SHARDS];
} Network;

static Network new_network(const Work *work, Arena *arena) {
    const Model *m = work->model;
    size_t width = m->width, all_outputs = m->outputs + m->constants;
    Network n = {.model = m, .rows = work->rows, .threads = work->threads};
    n.padded_outputs = (m->outputs + WIDTH - 1) / WIDTH * WIDTH;
    n.weights = take(arena, m->weights);
    n.scales = take(arena, m->scale_count), n.scale_slopes = take(arena, m->scale_count);
    n.turned_dense = take(arena, m->layers * width * width);
    n.turned_output = take(arena, width * n.padded_outputs);
    for (Shard *s = n.shards; s < n.shards + work->rows->shards; s++) {
        s->gradient = take(arena, m->weights);
        for (int l = 0; l <= m->layers; l++) s->units[l] = take(arena, TILE * width);
        s->pull = take(arena, TILE * width), s->next_pull = take(arena, TILE * width);
        s->by_row = take(arena, TILE * (size_t)n.padded_outputs);
        s->outputs = take(arena, TILE * all_outputs), s->slopes = take(arena, TILE * all_outputs);
    }
    return n;
}

static const Strided ZEROS = {NULL, 0, 0};

static void set_weights(Network *n, const float *position) {
    const Model *m = n->model;
    const int width = m->width;
    float *w = n->weights;
    for (int i = 0; i < m->scale_count; i++) {
        Scale s = m->scales[i];
        float parent = s.parent < 0 ? 0 : position[s.parent];
        n->scales[i] = s.floor + expf(s.spread * position[s.own] + parent);
    }
    memcpy(w, m->centre, sizeof(float) * m->weights);
    for (const Run *run = m->runs; run < m->runs + m->run_count; run++) {
        float scale = run->scale < 0 ? 1 : n->scales[run->scale];
        for (int i = run->start; i < run->start + run->length; i++)
            w[m->slot[i]] += scale * m->multiplier[i] * position[i];
    }
    for (const Curve *c = m->curves; c < m->curves + m->curve_count; c++)
        product(VECTORS, w + c->values, ZEROS, (Strided){m->bases + c->basis, c->terms, 1},
                w + c->coefficients, c->knots, c->terms, width);
    for (int l = 0; l < m->layers; l++)
        for (int i = 0; i < width; i++)
            for (int j = 0; j < width; j++)
                n->turned_dense[(l * width + j) * width + i] =
                    w[m->dense + (l * (width + 1) + i) * width + j];
    for (int k = 0; k < width; k++)
        for (int o = 0; o < n->padded_outputs; o++)
            n->turned_output[k * n->padded_outputs + o] =
                o < m->outputs ? w[m->output_weights + o * width + k] : 0;
}

// From the gradient by the weights to that by the position.
static void pull_back(Network *n, float *by_weights, const float *position, float *gradient) {
    const Model *m = n->model;
    for (const Curve *c = m->curves; c < m->curves + m->curve_count; c++)
        product(VECTORS, by_weights + c->coefficients, ZEROS,
                (Strided){m->bases + c->basis, 1, c->terms}, by_weights + c->values, c->terms,
                c->knots, m->width);
    memset(gradient, 0, sizeof(float) * m->size);
    memset(n->scale_slopes, 0, sizeof(float) * m->scale_count);
    for (const Run *run = m->runs; run < m->runs + m->run_count; run++) {
        float scale = run->scale < 0 ? 1 : n->scales[run->scale];
        for (int i = run->start; i < run->start + run->length; i++)
            gradient[i] = scale * m->multiplier[i] * by_weights[m->slot[i]];
        if (run->scale >= 0)
            n->scale_slopes[run->scale] +=
                dot(gradient + run->start, position + run->start, run->length);
    }
    for (int i = 0; i < m->scale_count; i++) {
        Scale s = m->scales[i];
        float by_log = n->scale_slopes[i] * (1 - s.floor / n->scales[i]);
        gradient[s.own] += s.spread * by_log;
        if (s.parent >= 0) gradient[s.parent] += by_log;
    }
}

INLINE void look_up(const Network *n, size_t first, float *sums, int width) {
    const Rows *rows = n->rows;
    const int levels = rows->levels, bends = rows->bends;
    for (int j = 0; j < width; j += LANES) {
        const float *w = n->weights + j;
        for (int r = 0; r < TILE; r += 2) {
            const int32_t *level = rows->level + (first + r) * levels;
            const int32_t *left = rows->left + (first + r) * bends;
            const float *share = rows->share + (first + r) * bends;
            V sum[2][VECTORS], rise[2][VECTORS] = {{{0}}};
            UNROLLED for (int i = 0; i < 2; i++) UNROLLED for (int v = 0; v < VECTORS; v++) {
                sum[i][v] = AT(w + n->model->first_bias + v * WIDTH);
            }
            for (int k = 0; k < levels; k++)
                UNROLLED for (int i = 0; i < 2; i++) UNROLLED for (int v = 0; v < VECTORS; v++) {
                    sum[i][v] += AT(w + level[i * levels + k] + v * WIDTH);
                }
            for (int k = 0; k < bends; k++)
                UNROLLED for (int i = 0; i < 2; i++) UNROLLED for (int v = 0; v < VECTORS; v++) {
                    const float *knot = w + left[i * bends + k] + v * WIDTH;
                    sum[i][v] += AT(knot);
                    rise[i][v] += share[i * bends + k] * (AT(knot + width) - AT(knot));
                }
            UNROLLED for (int i = 0; i < 2; i++) UNROLLED for (int v = 0; v < VECTORS; v++) {
                AT(sums + (r + i) * width + j + v * WIDTH) = sum[i][v] + rise[i][v];
            }
        }
    }
}

INLINE void look_up_backward(const Network *n, size_t first, const float *pull, float *gradient,
                             int width) {
    const Rows *rows = n->rows;
    const int levels = rows->levels, bends = rows->bends;
    const int32_t *levels_at = rows->level + first * levels, *left = rows->left + first * bends;
    const float *shares = rows->share + first * bends;
    for (int j = 0; j < width; j += LANES) {
        float *g = gradient + j;
        for (int r = 0; r < TILE; r++) {
            V own[VECTORS];
            UNROLLED for (int v = 0; v < VECTORS; v++) own[v] =
                AT(pull + r * width + j + v * WIDTH);
            for (int k = 0; k < levels; k++) {
                float *level = g + levels_at[r * levels + k];
                UNROLLED for (int v = 0; v < VECTORS; v++) AT(level + v * WIDTH) += own[v];
            }
            for (int k = 0; k < bends; k++) {
                float *knot = g + left[r * bends + k];
                V share = all(shares[r * bends + k]);
                UNROLLED for (int v = 0; v < VECTORS; v++) {
                    AT(knot + v * WIDTH) += own[v] - share * own[v];
                    AT(knot + width + v * WIDTH) += share * own[v];
                }
            }
        }
    }
}

// Marks which of WIDTH lanes, from lane `j`, lie at or after `direct`.
INLINE Mask bent_lanes(int j, int direct) {
    Mask lane;
    for (int i = 0; i < WIDTH; i++) lane[i] = j + i;
    return lane >= direct;
}

INLINE void activate(float *units, int direct, int width) {
    for (int j = 0; j < width; j += WIDTH) {
        Mask bent = bent_lanes(j, direct);
        for (float *u = units + j; u < units + TILE * width; u += width)
            AT(u) = j < direct ? where(bent, vtanh(AT(u)), AT(u)) : vtanh(AT(u));
    }
}

INLINE void activate_backward(float *pull, const float *units, int direct, int width) {
    for (int j = 0; j < width; j += WIDTH) {
        V bent = one_if(bent_lanes(j, direct));
        for (int i = j; i < TILE * width; i += width)
            AT(pull + i) *= 1 - bent * AT(units + i) * AT(units + i);
    }
}

INLINE void add_rows(float *sums, const float *pull, int width) {
    for (int j = 0; j < width; j += WIDTH) {
        V sum[4] = {{0}};
        for (int r = 0; r < TILE; r += 4)
            UNROLLED for (int i = 0; i < 4; i++) sum[i] += AT(pull + (r + i) * width + j);
        AT(sums + j) += (sum[0] + sum[1]) + (sum[2] + sum[3]);
    }
}

// `extra` (TILE, width) is added to the first layer's sums, unless it is null.
INLINE void forward(const Network *n, Shard *s, size_t first, const float *extra, int width) {
    const Model *m = n->model;
    const float *w = n->weights;
    const int padded = n->padded_outputs;
    look_up(n, first, s->units[0], width);
    if (extra)
        for (int i = 0; i < TILE * width; i++) s->units[0][i] += extra[i];
    if (m->layers) {
        activate(s->units[0], m->direct, width);
        for (int l = 0; l < m->layers; l++) {
            const float *dense = w + m->dense + l * (width + 1) * width;
            product(VECTORS, s->units[l + 1], (Strided){dense + width * width, 0, 1},
                    (Strided){s->units[l], width, 1}, dense, TILE, width, width);
            activate(s->units[l + 1], 0, width);
        }
        product(1, s->by_row, ZEROS, (Strided){s->units[m->layers], width, 1}, n->turned_output,
                TILE, width, padded);
    }
    for (int o = 0; o < m->outputs; o++) {
        float *restrict out = s->outputs + o * TILE, bias = w[m->output_bias + o];
        const float *by_row = s->by_row + o, *lane = s->units[0] + o;
        if (m->layers)
            for (int r = 0; r < TILE; r++) out[r] = bias + by_row[r * padded];
        else
            for (int r = 0; r < TILE; r++) out[r] = bias;
        if (o < m->direct)
            for (int r = 0; r < TILE; r++) out[r] += lane[r * width];
        if (m->ceiling[o] > 0)
            for (int r = 0; r < TILE; r += WIDTH)
                AT(out + r) = levelled(AT(out + r), 0, m->ceiling[o]).value;
    }
}

INLINE void backward(const Network *n, Shard *s, size_t first, int width) {
    const Model *m = n->model;
    float *g = s->gradient, *pull = s->pull, *next = s->next_pull;
    for (int o = 0; o < m->outputs + m->constants; o++) {
        V sum = {0};
        for (int i = o * TILE; i < (o + 1) * TILE; i += WIDTH) {
            if (o < m->outputs && m->ceiling[o] > 0) {
                V shrink = 1 - at_least(AT(s->outputs + i), all(0)) * (1 / m->ceiling[o]);
                AT(s->slopes + i) *= shrink * shrink;
            }
            sum += AT(s->slopes + i);
        }
        g[m->output_bias + o] += total(sum);
    }
    if (m->layers) {
        float *by_output = g + m->output_weights;
        product(VECTORS, by_output, (Strided){by_output, width, 1}, (Strided){s->slopes, TILE, 1},
                s->units[m->layers], m->outputs, TILE, width);
        product(VECTORS, pull, ZEROS, (Strided){s->slopes, 1, TILE}, n->weights + m->output_weights,
                TILE, m->outputs, width);
        for (int l = m->layers - 1; l >= 0; l--) {
            float *dense = g + m->dense + l * (width + 1) * width, *spent = pull;
            activate_backward(pull, s->units[l + 1], 0, width);
            add_rows(dense + width * width, pull, width);
            product(VECTORS, dense, (Strided){dense, width, 1}, (Strided){s->units[l], 1, width},
                    pull, width, TILE, width);
            product(VECTORS, next, ZEROS, (Strided){pull, width, 1},
                    n->turned_dense + l * width * width, TILE, width, width);
            pull = next, next = spent;
        }
        activate_backward(pull, s->units[0], m->direct, width);
    } else {
        memset(pull, 0, sizeof(float) * TILE * width);
    }
    for (int o = 0; o < m->direct; o++)
        for (int r = 0; r < TILE; r++) pull[r * width + o] += s->slopes[o * TILE + r];
    add_rows(g + m->first_bias, pull, width);
    look_up_backward(n, first, pull, g, width);
}

INLINE void run_tiles(const Network *n, Shard *s, size_t begin, size_t end, int width) {
    for (size_t first = begin * TILE; first < end * TILE; first += TILE) {
        forward(n, s, first, NULL, width);
        s->log_likelihood += tile_log_likelihood(n->model, n->rows, first, s->outputs, s->slopes);
        backward(n, s, first, width);
    }
}

static void run_shard(Network *n, int index) {
    const Model *m = n->model;
    Shard s = n->shards[index]; // A copy, so that threads write to no shared cache line.
    size_t tiles = n->rows->tiles, shards = n->rows->shards;
    size_t begin = tiles * index / shards, end = tiles * (index + 1) / shards;
    memset(s.gradient, 0, sizeof(float) * m->weights);
    for (int o = m->outputs; o < m->outputs + m->constants; o++)
        for (int r = 0; r < TILE; r++)
            s.outputs[o * TILE + r] = n->weights[m->output_bias + o], s.slopes[o * TILE + r] = 0;
    s.log_likelihood = 0;
    // The usual width gets its own copy of the code, with every stride a constant.
    if (m->width == LANES)
        run_tiles(n, &s, begin, end, LANES);
    else
        run_tiles(n, &s, begin, end, m->width);
    n->shards[index].log_likelihood = s.log_likelihood;
}
