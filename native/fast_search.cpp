#include "fast_search.h"

#include "shortlist.h"
#include "thread_pool.h"
#include "walk.h"
#include "waves.h"

namespace eigenpack {
namespace {

// This many queries share one pass over the basis and the centres.
constexpr size_t kTogether = 24;
constexpr size_t kMostQueries = 1024;  // A block has at most this many queries.
// The best cell is scanned first, and then the rest. More waves would let fewer rows into the short
// list, but would read the heads more often.
constexpr size_t kWaves = 2;
constexpr Waves<kWaves>::Ends kWaveEnds = {0};
constexpr size_t kAhead = 8;        // This many bodies are prefetched while one is scored.
constexpr size_t kLinesAhead = 96;  // A scan prefetches this many cache lines of the next cell.
// A walk skips the rows that are filtered out, and loses recall if there are many. So a search
// walks only if at least this share of the rows is allowed.
constexpr double kFewestWalked = 0.97;
// For the same reason, a query scans if the rows that it excludes stretch its work by more than
// this.
constexpr double kMostWalkedStretch = 1.1;
// With a wider beam, keeping the list sorted costs more than a scan.
constexpr double kWidestBeam = 2048;
// A tolerance adds at most this many rows to a short list or a beam. More serve larger clumps of
// nearly equal rows, and let a hard query take longer.
constexpr size_t kMostTolerated = 400;

// A source is one pick's heads, as a search reads them. Slots are numbered across all the picks.
struct Source {
    const FastPick* pick;
    NibbleTiles heads;
    const uint32_t* rows;
    size_t tiles;
};

struct Listed {
    const int8_t* body;
    uint32_t cell, row;
};

struct Plan {
    const FastSearch& search;
    const Matrix& queries;
    Reach reach;
    const Hidden& hidden;
    Results results;
    size_t depth, listed, most_listed, beam;  // A beam of 0 means a scan.
    float list_tolerance, walk_tolerance;
    bool flat;  // If true, all picked rows are scanned from gathered heads.
    std::vector<Source> sources;
};

struct Scratch {
    Buffer<float> points, scaled, heads, keys;
    Buffer<int8_t> rounded, probe_values;
    Buffer<int64_t> entries;
    std::vector<Query> queries;
    std::vector<Probe> probes;
    std::vector<Shortlist> lists;
    // `waves` lists the cells to scan in all sources, and `unlinked` lists those to scan in the
    // sources that a walk does not cover.
    Waves<kWaves> waves, unlinked;
    Walk walk;
    std::vector<Listed> listed;
};

class Worker {
public:
    Worker(const Plan& plan, size_t block)
        : plan_(plan),
          codec_(plan.search.codec),
          s_(*scratch_),
          head_stride_(padded(codec_.width, kPanel)),
          key_stride_(padded(codec_.cells, kPanel)),
          capacity_(Shortlist::capacity(std::max(plan.most_listed, plan.beam) + kMostTolerated)),
          reader_(codec_.space) {
        hold(s_.points, block * codec_.stride), hold(s_.scaled, codec_.stride);
        hold(s_.rounded, kTogether * codec_.stride), hold(s_.heads, kTogether * head_stride_);
        hold(s_.keys, kTogether * key_stride_), hold(s_.probe_values, block * codec_.width);
        hold(s_.entries, block * capacity_);
        hold(s_.queries, block), hold(s_.probes, block), hold(s_.lists, block);
    }

    void search(size_t first, size_t count) {
        first_ = first;
        s_.waves.clear(), s_.unlinked.clear();
        for (size_t q = 0; q < count; q += kTogether) route(q, std::min(kTogether, count - q));
        visit(s_.waves, count, 0), visit(s_.unlinked, count, 1);
        for (size_t q = 0; q < count; ++q) {
            if (s_.lists[q].size() < plan_.depth) widen(q);
        }
        rescore(count);
        if (plan_.search.tally) plan_.search.tally->add(std::exchange(work_, {}));
    }

private:
    float* point(size_t query) const { return &s_.points[query * codec_.stride]; }

    Quota quota(size_t query, size_t least, float share) const {
        return {least, share > 0 ? least + kMostTolerated : least,
                Tolerance(share, s_.queries[query], codec_.space.metric)};
    }

    Shortlist& start_list(size_t query, size_t least, float share) {
        return s_.lists[query] =
                   Shortlist(&s_.entries[query * capacity_], quota(query, least, share));
    }

    // Writes each query's key for each cell to s_.keys.
    void rank(size_t first, size_t count) {
        const size_t stride = codec_.stride, width = codec_.width;
        Probe whole[kTogether];
        for (size_t i = 0; i < count; ++i) {
            const float* from = point(first + i);
            float* __restrict scaled = s_.scaled.data();
            for (size_t j = 0; j < stride; ++j) scaled[j] = -from[j] * codec_.inverse_spread[j];
            whole[i] = make_probe(scaled, stride, &s_.rounded[i * stride]);
        }
        codec_.basis.multiply(whole, count, s_.heads.data(), head_stride_);
        for (size_t i = 0, q = first; i < count; ++i, ++q) {
            s_.probes[q] =
                make_probe(&s_.heads[i * head_stride_], width, &s_.probe_values[q * width]);
        }
        codec_.centres.multiply(&s_.probes[first], count, s_.keys.data(), key_stride_);
    }

    void route(size_t first, size_t count) {
        for (size_t q = first; q < first + count; ++q) {
            std::fill(point(q) + codec_.space.width(), point(q + 1), 0.f);
            s_.queries[q] = place_query(codec_.space, reader_, plan_.queries, first_ + q, point(q));
            s_.queries[q].outside = 0;
        }
        rank(first, count);
        for (size_t i = 0; i < count; ++i) {
            float* keys = &s_.keys[i * key_stride_];
            const bool far = far_stretch(keys, codec_.cells, plan_.search.sizes) > 1;
            const double stretch = stretch_for_excluded(first + i, keys);
            if (plan_.beam && !far && stretch <= kMostWalkedStretch && walk(first + i, keys))
                continue;
            // Deeper rows lie closer together, so the list grows faster than the scan does.
            const size_t times = std::max(far ? kFarStretch : 1, size_t(stretch * stretch));
            start_list(first + i, std::min(times * plan_.listed, plan_.most_listed),
                       plan_.list_tolerance);
            open(s_.waves, first + i, keys, plan_.reach * stretch);
        }
    }

    KeyRange range_for(size_t query, const float* keys, Reach reach) const {
        return cells_to_open(keys, codec_.cells, plan_.search.sizes, reach, double(plan_.listed),
                             s_.queries[query], codec_.space.metric);
    }

    double stretch_for_excluded(size_t query, const float* keys) const {
        const View<int64_t> excluded = plan_.hidden.excluded.of(first_ + query);
        if (!excluded.size) return 1;
        const auto cell_of = [this](int64_t row) -> int64_t {
            for (const FastPick* pick : plan_.search.picks) {
                const size_t own = size_t(row - pick->first);
                if (own < pick->run.labels.size) return pick->run.labels[own];
            }
            return -1;
        };
        return exclusion_stretch(excluded, cell_of, keys, range_for(query, keys, plan_.reach),
                                 plan_.depth);
    }

    void open(Waves<kWaves>& waves, size_t query, float* keys, Reach reach) {
        if (plan_.flat) return scan_flat(query, keys);
        waves.add(query, keys, plan_.search.sizes, range_for(query, keys, reach), kWaveEnds);
    }

    // Walks from the query's best cell, and returns false if the query must scan instead. No walk
    // starts from a cell in which half or more of the rows are filtered out.
    bool walk(size_t query, float* keys) {
        const Source& source = plan_.sources[0];
        const FastRows& run = source.pick->run;
        const float least = kernels().spread_of(keys, codec_.cells).least;
        const uint32_t cell = uint32_t(std::find(keys, keys + codec_.cells, least) - keys);
        if (cell == codec_.cells || !plan_.search.walks_from[cell]) return false;
        if (2 * source.pick->count(cell) <= run.order.counts[cell]) return false;
        const size_t begin = run.order.starts[cell], end = run.order.starts[cell + 1];
        ahead_ = source.heads.values + begin * tile_bytes(codec_.width);
        ahead_end_ = source.heads.values + end * tile_bytes(codec_.width);
        add_leans(keys, -1);

        const Quota beam = quota(query, plan_.beam, plan_.walk_tolerance),
                    listed = quota(query, plan_.listed, plan_.list_tolerance);
        Shortlist& list = start_list(query, std::max(beam.least, listed.least),
                                     std::max(plan_.walk_tolerance, plan_.list_tolerance));
        const Visit first{uint32_t(query), cell, keys[cell]};
        scan(source, begin, end, &first, 1, 0, nullptr);
        list.sort();
        const size_t length = std::max(beam.most, listed.most);
        s_.walk.start(run, s_.probes[query], keys, cell,
                      {list.begin(), std::min(list.size(), length), length}, beam, listed);
        const uint16_t* allowed = source.heads.allowed;
        const auto absent = [&](uint32_t slot) {
            return (allowed && !(allowed[slot / kTile] >> slot % kTile & 1)) || hides(query, slot);
        };
        while (s_.walk.step(absent)) continue;
        work_.walked += s_.walk.rows_met();
        const bool sure = !s_.walk.may_miss_copies(plan_.depth);
        start_list(query, plan_.listed, plan_.list_tolerance).adopt(sure ? s_.walk.size() : 0);
        if (!sure || plan_.sources.size() > 1) add_leans(keys, 1);
        if (sure && plan_.sources.size() > 1) open(s_.unlinked, query, keys, plan_.reach);
        return sure;
    }

    // Searches again, scanning every cell. This is needed if the list is too short, because rows
    // were hidden or the walk was confined to a small part of the graph.
    void widen(size_t query) {
        s_.waves.clear();
        rank(query, 1);
        start_list(query, plan_.listed, plan_.list_tolerance);
        open(s_.waves, query, s_.keys.data(), kEveryCell);
        visit(s_.waves, 1, 0);
    }

    void visit(Waves<kWaves>& waves, size_t queries, size_t first_source) {
        const size_t bytes = tile_bytes(codec_.width);
        waves.for_cells(queries, codec_.cells, [&](auto first, auto end, uint32_t following) {
            const uint32_t cell = first->cell;
            for (size_t at = first_source; at < plan_.sources.size(); ++at) {
                const Source& source = plan_.sources[at];
                if (!source.pick->count(cell)) continue;
                const uint32_t* starts = source.pick->run.order.starts.data();
                ahead_ = source.heads.values + starts[following] * bytes;
                ahead_end_ = source.heads.values + starts[following + 1] * bytes;
                for (const Visit* each = first; each < end; each += kScanQueries) {
                    scan(source, starts[cell], starts[cell + 1], each,
                         std::min<size_t>(kScanQueries, end - each), codec_.arrays.leans[cell],
                         nullptr);
                }
            }
        });
    }

    void add_leans(float* __restrict keys, float sign) const {
        for (size_t cell = 0; cell < codec_.cells; ++cell)
            keys[cell] += sign * codec_.arrays.leans[cell];
    }

    void scan_flat(size_t query, float* keys) {
        add_leans(keys, -1);
        ahead_ = ahead_end_ = nullptr;
        const Visit only{uint32_t(query), 0, 0};
        for (const Source& source : plan_.sources) scan(source, 0, source.tiles, &only, 1, 0, keys);
    }

    void scan(const Source& source, size_t begin, size_t end, const Visit* visits, size_t queries,
              float lean, const float* bases) {
        NibbleScan scans[kScanQueries];
        work_.scanned += (end - begin) * kTile * queries;
        for (size_t tile = begin; tile < end; tile += kScanTiles) {
            for (size_t i = 0; i < kLinesAhead && ahead_ < ahead_end_; ++i, ahead_ += 64)
                __builtin_prefetch(ahead_, 0, 2);
            for (size_t i = 0; i < queries; ++i) {
                const Shortlist& list = s_.lists[visits[i].query];
                scans[i] = {&s_.probes[visits[i].query], bases, visits[i].key - lean,
                            list.threshold(), list.end()};
            }
            kernels().scan_nibbles(source.heads, tile, std::min(kScanTiles, end - tile), scans,
                                   queries);
            for (size_t i = 0; i < queries; ++i) take(visits[i].query, scans[i].out);
        }
    }

    // Adds to a query's list the entries that a scan wrote past its end, except for hidden rows.
    void take(size_t query, int64_t* end) {
        Shortlist& list = s_.lists[query];
        if (end == list.end()) return;
        if (plan_.hidden.any()) {
            end = std::remove_if(list.end(), end,
                                 [&](int64_t entry) { return hides(query, uint32_t(entry)); });
        }
        list.grow(size_t(end - list.end()));
    }

    bool hides(size_t query, uint32_t slot) const {
        return plan_.hidden.any() && plan_.hidden.hides(first_ + query, find(slot).row);
    }

    Listed find(uint32_t slot) const {
        const Source* source = &plan_.sources.back();
        while (source->heads.first_slot > slot) --source;
        const uint32_t row = source->rows[slot - source->heads.first_slot];
        require(row != kNoRow, "heads");
        const FastRows& run = source->pick->run;
        return {run.body(row), run.labels[row], source->pick->first + row};
    }

    void rescore(size_t count) {
        s_.listed.clear();
        for (size_t q = 0; q < count; ++q) {
            Shortlist& list = s_.lists[q];
            if (list.size() < plan_.results.k && !plan_.hidden.excluded.starts.size)
                throw UnusableValue();
            list.cut();
            for (const int64_t entry : list) s_.listed.push_back(find(uint32_t(entry)));
        }
        work_.scored += s_.listed.size();
        const auto expect = [&](size_t at) {
            if (at >= s_.listed.size()) return;
            const Listed& row = s_.listed[at];
            fetch(row.body, codec_.body_bytes);
            if (!at || row.cell != s_.listed[at - 1].cell)
                fetch(codec_.anchor(row.cell).values, codec_.stride);
        };
        for (size_t at = 0; at < kAhead; ++at) expect(at);
        for (size_t q = 0, at = 0; q < count; ++q) {
            Shortlist& list = s_.lists[q];
            for (int64_t& entry : list) {
                expect(at + kAhead);
                const Listed& row = s_.listed[at++];
                const float key = codec_.key(row.body, row.cell, point(q));
                entry = entry_of(key == key ? key : kInfinity, row.row);
            }
            list.sort();
            const size_t k = plan_.results.k, out = (first_ + q) * k;
            plan_.results.pad(first_ + q, list.size());
            for (size_t i = 0; i < std::min(k, list.size()); ++i) {
                const int64_t entry = list.begin()[i];
                plan_.results.rows[out + i] = uint32_t(entry);
                plan_.results.scores[out + i] =
                    score_of(codec_.space, s_.queries[q], key_of(entry));
            }
        }
    }

    const Plan& plan_;
    const FastCodec& codec_;
    Reused<Scratch> scratch_;
    Scratch& s_;
    const size_t head_stride_, key_stride_, capacity_;
    Reader reader_;
    size_t first_ = 0;
    Work work_;
    // These bound the heads that are still to be prefetched.
    const uint8_t *ahead_ = nullptr, *ahead_end_ = nullptr;
};

}  // namespace

FastSearch::FastSearch(const FastCodec& codec_in, const std::vector<const FastPick*>& picks_in,
                       const CellList& far_cells, const CellList& scanned_cells, Tally* tally_in)
    : codec(codec_in),
      picks(picks_in),
      tally(tally_in),
      sizes(codec.cells, far_cells),
      walks_from(codec.cells, 1) {
    for (const uint32_t cell : scanned_cells) {
        require(cell < codec.cells, "cells");
        walks_from[cell] = 0;
    }
    for (const FastPick* pick : picks) {
        require(pick && &pick->run.codec == &codec, "picks");
        for (size_t cell = 0; cell < codec.cells; ++cell)
            sizes.add(cell, pick->run.order.counts[cell], pick->count(cell));
        if (pick == picks[0])
            walkable = pick->run.degree && sizes.all_selected >= kFewestWalked * sizes.all_stored;
    }
}

void FastSearch::search(const Matrix& queries, const Settings& settings, const Hidden& hidden,
                        size_t threads, Results results) const {
    require(queries.width == codec.space.width(), "queries");
    require(results.k > 0 && double(results.k) <= sizes.all_selected, "fewer rows than k");
    const Reach reach = settings.reach;
    const size_t depth = std::max(results.k, std::min(settings.depth, size_t(sizes.all_selected)));
    const size_t length =
        size_t(std::min(std::max(double(depth), settings.care), sizes.all_selected));
    // Under a filter, cells are opened until enough of their rows have passed. If that would read
    // more rows than pass in the whole index, the passing rows are gathered and read instead.
    const double passing = sizes.all_selected / sizes.all_stored;
    const bool flat = passing <= 0.5 && reach.rows / passing >= sizes.all_selected;
    const bool walks = walkable && !flat && std::max(settings.beam, double(length)) <= kWidestBeam;
    const size_t beam = walks ? size_t(std::max(settings.beam, 0.0)) : 0;
    const size_t times = hidden.excluded.starts.size ? kFurthestStretch
                         : sizes.has_far()           ? kFarStretch
                                                     : 1;
    const size_t most = std::min(times * length, size_t(sizes.all_selected));
    Plan plan{*this,
              queries,
              reach,
              hidden,
              results,
              depth,
              length,
              most,
              beam,
              settings.list_tolerance,
              settings.walk_tolerance,
              flat,
              {}};
    size_t slots = 0;
    for (const FastPick* pick : picks) {
        const FastRows& run = pick->run;
        Source source{pick,
                      {run.heads.data, pick->allowed(), nullptr, codec.width, uint32_t(slots)},
                      run.order.rows.data(),
                      run.order.tiles()};
        if (flat) {
            const Gathered& own = pick->gathered();
            source = {pick,
                      {own.heads.data(), nullptr, own.cells.data(), codec.width, uint32_t(slots)},
                      own.rows.data(),
                      own.rows.size() / kTile};
        }
        plan.sources.push_back(source);
        slots += source.tiles * kTile;
    }

    const double opened = std::min(1.0, reach.rows / sizes.all_selected) * double(codec.cells);
    const size_t each = 4 * codec.stride + 12 * (std::max(most, beam) + kMostTolerated) +
                        size_t(2 * sizeof(Visit) * opened);
    threads = threads_for(queries.rows, threads);
    const size_t block = block_size(queries.rows, threads, each, kMostQueries);
    run_ranges(queries.rows, block, threads, [&] {
        return [worker = Worker(plan, block)](size_t first, size_t count) mutable {
            worker.search(first, count);
        };
    });
}

}  // namespace eigenpack
