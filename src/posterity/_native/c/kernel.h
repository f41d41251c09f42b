// What Python hands to the kernel. `_native/library.py` mirrors these structures, and
// `_native/lowering.py` derives every size and index in them: none is read from a model file.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { TILE = 64, LANES = 16, MOST_LAYERS = 4, MOST_SHARDS = 16, MOST_RANK = 32, STEPS = 20 };

// A learned scale: floor + exp(spread * position[own] + position[parent]). No parent is -1.
typedef struct {
    int32_t own, parent;
    float spread, floor;
} Scale;

// Entries of the position that share a scale, or -1 for none.
typedef struct {
    int32_t start, length, scale;
} Run;

// A log prior of linear * u + factor * exp(rate * u) - square * u^2 / 2, in place of N(0, 1).
typedef struct {
    int32_t entry;
    float linear, factor, rate, square;
} Prior;

// `knots` rows of the table, at `values`, are a basis times the `terms` rows at `coefficients`.
typedef struct {
    int32_t values, knots, coefficients, terms, basis;
} Curve;

typedef struct {
    int32_t size;      // of the position: a multiple of LANES
    int32_t weights;   // floats in the buffer of weights
    int32_t width;     // of every layer: a multiple of LANES
    int32_t direct;    // first lanes, which skip the tanh and add to the first outputs
    int32_t layers;    // dense layers after the first; with none, only direct lanes count
    int32_t outputs;   // that depend on the row
    int32_t constants; // that follow them and are a bias alone: the family's own quantities
    // Places in the buffer. Each dense layer is (width + 1, width), with its bias last.
    int32_t first_bias, dense, output_weights, output_bias;
    int32_t family, targets, arguments;
    int32_t scale_count, run_count, prior_count, curve_count;
    const Scale *scales;
    const Run *runs;
    const Prior *priors;
    const Curve *curves;
    const float *bases;
    const int32_t *slot;     // (size): where each entry of a run goes in the buffer
    const float *multiplier; // (size)
    const float *centre;     // (weights): the buffer at position zero
    const float *ceiling;    // (outputs): where each levels off, or 0
    const int32_t *argument; // (targets, arguments): the output behind each of the family's
} Model;

// Rows are padded to whole tiles, with weight zero.
typedef struct {
    int32_t tiles, shards;
    int32_t levels, bends; // look-ups a row: of one table row, and between two neighbours
    const int32_t *level;  // (rows, levels): places in the buffer
    const int32_t *left;   // (rows, bends)
    const float *share;    // (rows, bends): of the right neighbour
    const float *y;        // (targets, rows)
    const float *weight;   // (rows)
    const float *offset;   // (rows), or null
    const float *side;     // (targets, rows), or null: 1 or -1 where y is censored
    double total_weight;
} Rows;

// One call's view of the problem. The result never depends on `threads`.
typedef struct {
    const Model *model;
    const Rows *rows;
    float *scratch;
    int32_t threads;
} Work;

typedef struct {
    float *position, *velocity, *gradient;
    float *squares;    // the gradient's running mean square
    float *directions; // (rank, size), orthonormal: where the density is stiffest
    float *stiffness;  // (rank)
    double log_density;
} Chain;

// The preconditioner is diag(scale) (I - U' diag(damping) U), with U the chain's directions.
typedef struct {
    int32_t rank;
    float step_size, memory, scale_rate, direction_rate;
    const float *noise, *scale, *damping;
} Block;

// Steps `first` to `first + count` of `total`, at a rate that falls to zero.
typedef struct {
    int32_t first, count, total;
    float rate;
    float *position, *mean, *square;
    const float *anchor, *free;
} Adam;

#define JOIN_(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_(a, b, c)
// Each instruction set exports its own copy of every entry point.
#define EXPORT(type, name) __attribute__((visibility("default"))) type JOIN(SET, _, name)
