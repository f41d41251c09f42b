// The kernel allocates nothing: it lays its arrays out in scratch space that Python provides.
#pragma once

// With a null base it only counts, which is how Python learns how much to provide.
typedef struct {
    float *base;
    Size used;
} Arena;

INLINE Size rounded_up(Size count, Size unit) { return (count + unit - 1) / unit * unit; }

// Each array starts on a cache line. A spare line follows it, which AddressSanitizer watches.
static float *take(Arena *arena, Size floats) {
    float *start = arena->base ? arena->base + arena->used : NULL;
    Size room = rounded_up(floats, LANES) + LANES;
    arena->used += room;
#ifdef __SANITIZE_ADDRESS__
    if (start) ASAN_POISON_MEMORY_REGION(start + floats, sizeof(float) * (room - floats));
#endif
    return start;
}

// What one thread needs to work through a share of the tiles.
typedef struct {
    float *gradient;               // by the buffer of weights
    float *units[MOST_LAYERS + 1]; // (TILE + 1, width) each
    float *outputs, *slopes;       // (outputs + constants, TILE)
    double log_likelihood;
} Shard;

typedef struct {
    const Model *model;
    const Tiles *rows;
    Size before, length; // The buffer runs from the place -before, for `length` floats.
    float *weights, *scales, *scale_slopes;
    float *entries, *entry_slopes; // the position once its signs are enforced, if it has any
    float *turned_dense;           // the transpose of each dense layer's weights
    // A gradient is of these tiles, which go on from the last to the first. Usually it is of all.
    Size first_tile, tile_count, shard_count;
    Shard shards[MOST_SHARDS];
} Network;

static float *take_buffer(Arena *arena, const Network *n) {
    float *start = take(arena, n->length);
    return start ? start + n->before : NULL;
}

static Network new_network(const Work *work, Arena *arena) {
    const Model *m = work->model;
    const Size width = m->width, all_outputs = m->outputs + m->constants;
    Network n = {.model = m, .rows = work->rows, .before = work->rows->pair_count * width};
    n.length = n.before + rounded_up(m->weights, LANES);
    n.tile_count = work->rows->tiles, n.shard_count = work->rows->shards;
    n.weights = take_buffer(arena, &n);
    n.scales = take(arena, m->scale_count + 1), n.scale_slopes = take(arena, m->scale_count + 1);
    if (m->sign) n.entries = take(arena, m->size), n.entry_slopes = take(arena, m->size);
    n.turned_dense = take(arena, m->layers * width * width);
    for (Shard *s = n.shards; s < n.shards + work->rows->shards; s++) {
        s->gradient = take_buffer(arena, &n);
        for (Size l = 0; l <= m->layers; l++) s->units[l] = take(arena, (TILE + 1) * width);
        s->outputs = take(arena, TILE * all_outputs), s->slopes = take(arena, TILE * all_outputs);
    }
    // The weights that no position changes are set once.
    if (arena->base) memcpy(n.weights, m->centre, sizeof(float) * m->weights);
    return n;
}
