/* A graph is a chain: its nodes run in the order in which they were added. */
#ifndef EMULATOR_GRAPHS_HPP
#define EMULATOR_GRAPHS_HPP

#include "state.hpp"

#include <deque>

struct CUgraphNode_st {
    emulator::Work work;
};

struct CUgraph_st {
    std::deque<CUgraphNode_st> nodes;
};

#endif
