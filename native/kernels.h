// The hot loops form a table of functions, which is compiled once for each instruction set. They
// take plain pointers and use no library templates, so that the linker can never hand code built
// for a wide instruction set to a processor that lacks it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace eigenpack {

constexpr size_t kGroup = 16;   // This many directions are decoded together.
constexpr size_t kTile = 16;    // This many rows are encoded together, and their heads interleaved.
constexpr size_t kPanel = 64;   // This many rows have their sketches interleaved.
constexpr size_t kBlock = 128;  // This many postings are compressed, and skipped, together.
constexpr size_t kStates = 256;
constexpr size_t kMaxHead = 128;  // A code's head has at most this many bytes.
constexpr unsigned kMaxBits = 12;
// These are the parity checks of Ungerboeck's 256-state code for one-dimensional signals.
constexpr unsigned kCheck0 = 0515, kCheck1 = 0362;

enum class Metric { cosine, dot, euclidean };
enum class Type { f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64 };

// A field is one bit plane of one group of directions. `byte` and `shift` locate it in a code.
struct Field {
    uint32_t byte, shift;
    uint32_t mask;  // These directions have a bit in this plane.
    uint32_t last;  // These directions have their lowest bit in this plane.
    float weight;
};

// A direction's levels are u * (linear + quintic * u^4), for u evenly spaced in (-1, 1).
struct Codebook {
    size_t groups, coded;
    const uint8_t* bits;
    const float *linear, *quintic, *step, *importance;
    const Field* fields;          // These are sorted by group.
    const uint32_t* first_field;  // This has groups + 1 entries.
    const uint32_t* parity;       // This has 3 x 256 entries. See parity_tables.
};

// A cell's centre is values[i] * scale * spread[i].
struct Centre {
    const int8_t* values;
    float scale;
    const float* spread;
};

struct Pair {
    float first, second;
};

struct Candidate {
    uint32_t query, row;
    float bound;
};

constexpr size_t kNoNext = ~size_t(0);

// A row's bound is base + offset * offset_step + gain^2 * (sum * slope + intercept). The offset is
// bits 16-31 of the row's entry in `terms`, and the gain is bits 8-15.
struct Scan {
    const uint8_t *heads, *tables;
    const uint32_t* terms;
    const uint16_t* allowed;  // This has a bit for each row, or is null.
    size_t head, begin, end;
    size_t next;  // The next scan begins here, and is prefetched. It may be kNoNext.
    float base, offset_step, slope, intercept, threshold;
};

// A panel holds width / 4 steps of 64 rows of 4 bytes; its terms are 4 x 64 floats.
enum Term { kScale, kSlack, kTail, kBias, kTerms };
struct Panels {
    const uint8_t* values;
    const float* terms;
    size_t width, count;
};

struct Probe {
    const int8_t* values;
    int32_t sum;
    float scale, slack, tail, threshold;
};

// Returns an entry, which has a key in its high 32 bits and a number in its low 32 bits. Entries
// sort by key, and then by number.
static inline int64_t entry_of(float key, uint32_t number) {
    int32_t bits;
    __builtin_memcpy(&bits, &key, 4);
    return int64_t(uint64_t(uint32_t(bits ^ (bits >> 31 & 0x7FFFFFFF))) << 32 | number);
}
static inline float key_of(int64_t entry) {
    const int32_t upper = int32_t(entry >> 32), bits = upper ^ (upper >> 31 & 0x7FFFFFFF);
    float key;
    __builtin_memcpy(&key, &bits, 4);
    return key;
}

// A tile of half bytes holds width / 8 steps of 16 rows of 4 bytes, then 16 gains and 16 biases.
// A step's low halves are 4 directions, and its high halves the next 4.
static constexpr size_t tile_bytes(size_t width) { return kTile * (width / 2 + 8); }
constexpr size_t kScanTiles = 4, kScanQueries = 4;  // A scan takes at most this many of each.

struct NibbleTiles {
    const uint8_t* values;
    const uint16_t* allowed;  // This has a bit for each slot, or is null.
    // Unless it is null, this gives each slot's index into a scan's `bases`.
    const uint16_t* cells;
    size_t width;
    uint32_t first_slot;
};

// A row's estimate is base + bias - gain * probe . (halves - 7.5).
struct NibbleScan {
    const Probe* probe;
    const float* bases;
    float base, threshold;
    int64_t* out;  // The scan advances this past the entries that it writes.
};

// A node holds one row's words from a tile and then its cell, padded to whole cache lines.
static constexpr size_t node_bytes(size_t width) { return (width / 2 + 12 + 63) / 64 * 64; }

struct NodeScan {
    const uint8_t* nodes;
    const Probe* probe;
    // This holds the probe's values for the low half bytes, and then those for the high half bytes.
    // Each part is as long as a node.
    const int8_t* halves;
    const float* bases;
    size_t width, cells;
};

struct Spread {
    float least, mean, most;
};

// A term scores weight * repeats / (repeats + base + slope * words) in a document.
struct Saturation {
    double base, slope;
};

// This is one term of a query, and the sums of its terms so far for some documents.
struct TermSums {
    double weight;
    Saturation saturation;
    const uint32_t* lengths;
    const bool* allowed;  // This has a flag for each document, or is null.
    double* sums;         // The first is that of the document `begin`.
    uint32_t begin;
    double least;  // A sum that is under this is set to 0. It is not negative.
    double bar;
    // A document is appended to the first when its sum leaves 0, and to the second when that passes
    // the bar.
    uint32_t *candidates, *leaders;
};

struct WordPair {
    uint16_t word, context;
    float log_count, weight;
};

struct GloveTile {
    const WordPair* pairs;
    size_t count, width;
    float *words, *contexts;
    const float* rates;
};

template <class Row>
using Multiply = void (*)(const float* queries, size_t count, const Row* rows, size_t height,
                          size_t width, float* out, size_t stride);

struct Kernels {
    const char* name;
    int probe_limit;  // A Probe's values may have at most this magnitude.

    // Writes out[q * stride + r] = queries[q] . rows[r]. The width is a multiple of 16, and `out`
    // is written up to the next multiple of 4 rows.
    Multiply<int8_t> multiply_bytes;
    Multiply<int16_t> multiply_shorts;
    Multiply<float> multiply_floats;
    // Does the same in integers. The stride of `out` is `height`, which is a multiple of 4. A
    // query's length times a row's length must fit in 32 bits.
    void (*multiply_rounded)(const int16_t* queries, size_t count, const int16_t* rows,
                             size_t height, size_t width, float* out);

    void (*widen)(const void* row, Type type, size_t width, double* out);
    double (*dot)(const double* a, const double* b, size_t width);
    double (*squared_distance)(const double* a, const double* b, size_t width);
    // Writes out = (row * factor - mean) * inverse_scale, and returns its squared length.
    double (*standardise)(const double* row, double factor, const double* mean,
                          double inverse_scale, size_t width, float* out);

    // Writes the best level numbers for `values`. Both have the shape (coded, 16 rows). `costs` is
    // scratch memory for 2 * 256 * 16 floats, and `choices` for coded * 256 shorts.
    void (*viterbi)(const Codebook&, const float* values, float* costs, uint16_t* choices,
                    uint16_t* levels);
    void (*decode)(const Codebook&, const uint8_t* code, float* levels);
    // Returns |query - y|^2 and y . (y + shift), where y = centre + gain * levels. Under dot, it
    // returns query . y.
    Pair (*refine)(const Codebook&, const uint8_t* code, Centre, float gain, const float* query,
                   const float* shift, Metric);
    // Returns |r|^2 and the sum of r^2 * weights, where r = query - centre. Under dot, it returns
    // query . centre.
    Pair (*approach)(Centre, const float* query, const float* weights, size_t width, Metric);
    // Builds the look-up tables for the sum of weights[b] * (bit b - 1/2) over a head's bits. That
    // sum is about (the sum of the table entries) * first + second, for the pair that is returned.
    Pair (*tabulate)(const float* weights, size_t head, uint8_t* tables);
    size_t (*scan)(const Scan&, Candidate* out);

    // Rounds values to integers within +-limit, and returns the step and the squared error.
    Pair (*quantise)(const float* values, size_t width, int limit, int8_t* out);
    size_t (*sift)(const Panels&, const Probe* probes, size_t count, Candidate* out);
    void (*nearest)(const Panels&, const Probe* probes, size_t count, uint32_t* out);
    // Writes out[q * stride + r] = bias[r] - probes[q] . rows[r], for whole panels.
    void (*products)(const Panels&, const Probe* probes, size_t count, float* out, size_t stride);

    // Writes an entry for each row of `count` tiles whose estimate is under the threshold.
    void (*scan_nibbles)(const NibbleTiles&, size_t tile, size_t count, NibbleScan* scans,
                         size_t queries);
    // Writes the same estimates for the given slots. `keys` is written up to a multiple of 4.
    void (*score_nodes)(const NodeScan&, const uint32_t* slots, size_t count, float* keys);
    // Writes y = centre + spread * step * body.
    void (*restore)(const int8_t* body, float step, Centre, size_t width, float* out);
    // Returns the same sums as `refine`, for the y that `restore` writes.
    Pair (*rescore)(const int8_t* body, float step, Centre, const float* query, const float* shift,
                    size_t width, Metric);

    Spread (*spread_of)(const float* keys, size_t count);
    // These two consider the keys that are at most `last`. `weigh` returns the sum of their
    // weights, and `list_up_to` lists the positions of those whose weight is above 0. `count` is a
    // multiple of 16.
    float (*weigh)(const float* keys, const float* weights, size_t count, float last);
    size_t (*list_up_to)(const float* keys, const float* weights, size_t count, float last,
                         uint32_t* out);
    // Sorts entries, which must be distinct and be readable up to the next multiple of 16.
    void (*sort_few)(const int64_t* entries, size_t count, int64_t* out);

    // The next three read and write up to the next multiple of 16 values. A packed value has under
    // 32 bits, and 64 bytes must be readable from any of them.
    // Writes each value plus 1.
    void (*unpack_repeats)(const uint8_t* bytes, uint32_t bits, uint32_t count, uint32_t* out);
    // Writes the documents that those gaps lead to from `start`, and returns whether all are under
    // `bound`, which is at most 2^31.
    bool (*unpack_documents)(const uint8_t* bytes, uint32_t bits, uint32_t count, uint32_t start,
                             uint32_t bound, uint32_t* out);
    // Adds the term's score to the sums of up to kBlock documents.
    void (*add_postings)(TermSums&, const uint32_t* documents, const uint32_t* repeats,
                         size_t count);
    // Keeps the documents whose sums reach `least`, sets the other sums to 0, and returns how many
    // it kept. The first sum is that of the document `begin`.
    size_t (*keep_reaching)(double* sums, uint32_t begin, uint32_t* documents, size_t count,
                            double least);

    double (*glove)(const GloveTile&);  // This returns the sum of the pairs' losses.
};

// Returns the table in use. Unless another was selected, it is that of the widest instruction set
// that this processor runs.
const Kernels& kernels();

}  // namespace eigenpack
