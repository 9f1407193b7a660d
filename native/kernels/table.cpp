// This is compiled once for each instruction set, with SIMD_HEADER, TABLE and TABLE_NAME defined.
#include "../kernels.h"
#include SIMD_HEADER

#include "lanes.h"

#include "choose.h"
#include "glove.h"
#include "multiply.h"
#include "multiply_rounded.h"
#include "nibbles.h"
#include "nodes.h"
#include "refine.h"
#include "rows.h"
#include "scan.h"
#include "sift.h"
#include "viterbi.h"
#include "words.h"

namespace eigenpack {

extern const Kernels TABLE;
const Kernels TABLE = {
    TABLE_NAME,
    kProbeLimit,
    multiply<int8_t>,
    multiply<int16_t>,
    multiply<float>,
    multiply_rounded,
    widen,
    dot,
    squared_distance,
    standardise,
    viterbi,
    decode,
    refine,
    approach,
    tabulate,
    scan,
    quantise,
    sift,
    nearest,
    products,
    scan_nibbles,
    score_nodes,
    restore,
    rescore,
    spread_of,
    weigh,
    list_up_to,
    sort_few,
    unpack_repeats,
    unpack_documents,
    add_postings,
    keep_reaching,
    glove,
};

}  // namespace eigenpack
