// What Python hands to the kernel. `_native/structures.py` mirrors these structures and checks the
// type and shape of every array. `_native/lowering.py` derives every size and place in them: none
// is read from a model file.
#pragma once
#include <stddef.h>
#include <stdint.h>

// Raise it, here and in `structures.py`, whenever the meaning of anything that Python passes
// changes. Python refuses a binary of another version.
enum { VERSION = 5 };

enum { TILE = 64, LANES = 16, MOST_LAYERS = 4, MOST_SHARDS = 16, MOST_RANK = 32, STEPS = 20 };

// All weights lie in one buffer, in rows as wide as the network. A place is an offset into it.
// Each row of a table has many places, so those alone are 32-bit; Python refuses a larger buffer.
typedef int64_t Size;
typedef int32_t Place;

// A learned scale: floor + exp(spread * position[own] + position[parent]). No parent is -1.
typedef struct {
    Size own, parent;
    float spread, floor;
} Scale;

// Entries of the position that share a scale. They fill `length` neighbouring lanes in each of
// `rows` successive rows of the buffer. Each weight is centre + scale * multiplier * entry.
typedef struct {
    Size start, place, rows, length, scale;
} Stretch;

// A log prior of linear * u + factor * exp(rate * u) - square * u^2 / 2, in place of N(0, 1).
typedef struct {
    Size entry;
    float linear, factor, rate, square;
} Prior;

// `knots` rows of the buffer, at `values`, are a basis times the `terms` rows at `coefficients`.
typedef struct {
    Size values, knots, coefficients, terms, basis;
} Curve;

typedef struct {
    Size size;      // of the position: a multiple of LANES
    Size weights;   // floats in the buffer
    Size width;     // of every layer: a multiple of LANES
    Size direct;    // first lanes, which skip the tanh and add to the first outputs
    Size layers;    // dense layers after the first; with none, only direct lanes count
    Size outputs;   // that depend on the row
    Size constants; // that follow them and are a bias alone: the family's own quantities
    // Places in the buffer. Each dense layer is (width + 1, width), with its bias last.
    Size first_bias, dense, output_weights, output_bias;
    Size family, targets, arguments;
    Size scale_count, stretch_count, prior_count, curve_count, basis_count;
    const Scale *scales; // a stretch with no scale names the one after the last, which is 1
    const Stretch *stretches;
    const Prior *priors;
    const Curve *curves;
    const float *bases;
    const float *multiplier; // (size)
    const float *sign;       // (size), or null: 1 or -1 for an entry whose weight keeps that sign
    const float *centre;     // (weights): the buffer at position zero
    const float *knee;       // (outputs): where each begins to level off,
    const float *ceiling;    // and by how much more it can then rise, or 0 for no bound
    const int32_t *argument; // (targets, arguments): the output behind each of the family's
} Model;

// Up to four rows of a tile that look up the same place. A spare slot names the row TILE, which is
// all zeros. A bend's `share` is of the place's right neighbour.
typedef struct {
    Place place;
    uint8_t row[4];
} LevelReaders;

typedef struct {
    Place place;
    uint8_t row[4];
    float share[4];
} BendReaders;

// A table's rows, padded to whole tiles with rows of weight zero.
typedef struct {
    Size tiles, shards;
    Size levels, bends; // look-ups a row: of one row of the buffer, and between two neighbours
    Size pair_count;
    const Place *pairs; // (pair_count, 2): pair k's sum is kept at the place -(k + 1) * width
    const Place *level; // (tiles, levels, TILE)
    const Place *left;  // (tiles, bends, TILE)
    const float *share; // (tiles, bends, TILE): of the right neighbour
    // The rest is null for a prediction. First the same look-ups by place, tile after tile.
    const LevelReaders *level_readers;
    const BendReaders *bend_readers;
    const Size *reader_spans; // (tiles, 2, 2): where each tile's of either kind begin and end
    const float *y;           // (targets, rows)
    const float *weight;      // (rows)
    const float *offset;      // (rows), or null
    const float *side;        // (targets, rows), or null: 1 or -1 where y is censored
    double total_weight;
} Tiles;

// Every entry point takes this, and one of the structures below it. The result never depends on
// `threads`.
typedef struct {
    const Model *model;
    const Tiles *rows;
    Size threads, scratch_size;
    float *scratch;
} Work;

typedef struct {
    const float *position;
    float *gradient;
    double log_density;
} Evaluation;

typedef struct {
    Size draws, line_floats;
    Size wanted;            // rows: the outputs of later ones may be left unset
    const float *positions; // (draws, size); or null, to use the buffers that an earlier call kept
    float *buffers;     // (draws, line_floats), or null: the weights, padded to whole cache lines
    const float *extra; // (draws, rows, width), or null: added to the first layer's sums
    float *outputs;     // (draws, outputs, rows)
} Prediction;

// Steps `first` to `first + count` of `total`, at a rate that falls to zero.
typedef struct {
    Size first, count, total;
    Size batch; // tiles a step, which must then be in a random order; or all, if there are no more
    double rate;
    const uint32_t *seeds; // (count): of the noise that makes each step Langevin's; or null
    const float *anchor, *free;
    float *position, *mean, *square;
} Ascent;

// `count` blocks of STEPS leapfrog steps. `_methods/mclmc.py` explains the schedule.
typedef struct {
    Size count, rank;
    double memory, least_curvature;
    // The schedule: a row of noise, and one of each of the others, for each block.
    const float *noise, *jitter, *target, *tolerance, *step_rate, *scale_rate, *direction_rate;
    const uint8_t *searching, *sampling;
    // The chain, which is advanced in place.
    float *position, *velocity, *gradient;
    float *squares;    // the gradient's running mean square
    float *directions; // (rank, size), orthonormal: where the density is stiffest
    float *stiffness;  // (rank)
    double lp, step_size, caution;
    Size undone;
    // The record of each block.
    float *positions;
    double *lps;
    uint8_t *diverging;
} Sampling;

#define JOIN_(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_(a, b, c)
// Each instruction set exports its own copy of every entry point.
#define EXPORT(name) __attribute__((visibility("default"))) void JOIN(SET, _, name)
