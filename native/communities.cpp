// The inner loop of Louvain's method, which finds the communities of a graph.
#include <algorithm>
#include <deque>
#include <vector>

#include "arrays.h"

namespace eigenpack {
namespace {

// A symmetric graph in compressed rows. A node's loop counts in its degree, and never moves it.
struct Graph {
    size_t nodes;
    const int64_t* starts;
    const int32_t* ends;
    const double* weights;
};

// Moves each node to the community where it adds most modularity, until no move adds any. After
// the first visits, in `order`, only the neighbours of a node that has moved are visited again.
void move_nodes(const Graph& graph, const int32_t* order, double resolution, int32_t* labels) {
    std::vector<double> degrees(graph.nodes), volumes(graph.nodes), links(graph.nodes);
    double total = 0;
    for (size_t node = 0; node < graph.nodes; ++node) {
        for (int64_t e = graph.starts[node]; e < graph.starts[node + 1]; ++e)
            degrees[node] += graph.weights[e];
        volumes[labels[node]] += degrees[node];
        total += degrees[node];
    }
    std::deque<int32_t> waiting(order, order + graph.nodes);
    std::vector<bool> is_waiting(graph.nodes, true);
    std::vector<int32_t> met;
    for (; !waiting.empty() && total > 0; waiting.pop_front()) {
        const int32_t node = waiting.front(), home = labels[node];
        const int64_t first = graph.starts[node], last = graph.starts[node + 1];
        is_waiting[node] = false;
        for (int64_t e = first; e < last; ++e) {
            if (graph.ends[e] == node) continue;
            const int32_t label = labels[graph.ends[e]];
            if (links[label] == 0) met.push_back(label);
            links[label] += graph.weights[e];
        }
        volumes[home] -= degrees[node];
        const double cost = resolution * degrees[node] / total;
        // A move must gain more than rounding could, or two moves might undo each other for ever.
        double most = links[home] - cost * volumes[home] + 1e-9 * degrees[node];
        for (const int32_t label : met) {
            const double gain = links[label] - cost * volumes[label];
            if (gain > most) most = gain, labels[node] = label;
            links[label] = 0;
        }
        met.clear();
        volumes[labels[node]] += degrees[node];
        for (int64_t e = first; e < last && labels[node] != home; ++e) {
            const int32_t other = graph.ends[e];
            if (!is_waiting[other] && labels[other] != labels[node]) {
                is_waiting[other] = true;
                waiting.push_back(other);
            }
        }
    }
}

bool are_nodes(const int32_t* values, size_t count, size_t nodes) {
    return std::all_of(values, values + count, [&](int32_t v) { return size_t(v) < nodes; });
}

}  // namespace

void bind_communities(nb::module_& m) {
    m.def(
        "move_nodes",
        [](const In<int64_t>& starts, const In<int32_t>& ends, const In<double>& weights,
           const In<int32_t>& order, double resolution, const Out<int32_t>& labels) {
            const size_t nodes = labels.size();
            const int64_t* at = starts.data();
            require(starts.size() == nodes + 1 && at[0] == 0 && std::is_sorted(at, at + nodes + 1) &&
                        size_t(at[nodes]) == ends.size() && ends.size() == weights.size() &&
                        are_nodes(ends.data(), ends.size(), nodes),
                    "graph");
            require(order.size() == nodes && are_nodes(order.data(), nodes, nodes), "order");
            require(are_nodes(labels.data(), nodes, nodes), "labels");
            move_nodes({nodes, at, ends.data(), weights.data()}, order.data(), resolution,
                       labels.data());
        },
        array("starts"), array("ends"), array("weights"), array("order"), nb::arg("resolution"),
        array("labels"), Unlocked());
}

}  // namespace eigenpack
